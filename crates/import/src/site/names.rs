//! `server_name`, and the names in a `map`.

use crate::notes::Notes;
use crate::syntax::Directive;
use manyshake_config::values::Name;

/// What `names` stand for here. Each comes with the directive that has it.
pub fn names<'a>(
    names: impl Iterator<Item = (&'a str, &'a Directive)>,
    notes: &Notes,
) -> Vec<String> {
    let mut ours = Vec::new();
    for (name, at) in names.filter(|(name, _)| !["", "_", "-"].contains(name)) {
        let name = name.to_ascii_lowercase();
        let forms = match name.strip_prefix('.') {
            Some(domain) => vec![domain.into(), format!("*.{domain}")],
            None => vec![name.clone()],
        };
        if forms.iter().any(|it| it.parse::<Name>().is_err()) {
            notes.error(at.problem(format!(
                "{name} is refused; list the names that it stands for"
            )));
            continue;
        } else if name.starts_with(['*', '.']) {
            notes.differs(at.problem(format!(
                "{name}: a star stands for one label here, not for several"
            )));
        }
        ours.extend(forms);
    }
    ours
}
