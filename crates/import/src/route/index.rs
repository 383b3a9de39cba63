//! `index` and `autoindex`.

use super::{Kind, Outcome, Result, Run};
use crate::addresses::AddressRules;
use crate::document::{Settings, Value};
use crate::locations::PASSES;
use crate::pattern::escape;
use crate::scope::Scope;
use crate::syntax::Directive;

/// nginx's, and ours.
pub const DEFAULT_INDEX: &str = "index.html";

impl<'a> Run<'_, 'a> {
    pub(super) fn index(&mut self, scope: &Scope<'a>, settings: &mut Settings) -> Result<()> {
        let lines = scope.list(&["index"]);
        let mut names = Vec::new();
        for (line, name) in lines
            .iter()
            .flat_map(|line| line.args.iter().map(move |name| (line, name)))
        {
            let location = self
                .server
                .locations
                .at(&format!("{}{name}", self.folder_prefix()));
            let passes =
                |block: &Directive| PASSES.iter().any(|pass| block.all(pass).next().is_some());
            if name.ends_with(".php") {
                continue;
            } else if name.contains(['/', '$']) || location.is_some_and(|it| passes(it.scope.own()))
            {
                self.notes.differs(line.problem(format!(
                    "the index {name} is no plain file, and is not looked for"
                )));
            } else {
                names.push(name.as_str());
            }
        }
        names.extend(lines.is_empty().then_some(DEFAULT_INDEX));
        // nginx stops at the first that exists, so no later one stands in for a refused one.
        let mut open = Vec::new();
        for name in &names {
            if self.is_index_refused(name, scope.own())? {
                break;
            }
            open.push(*name);
        }
        if scope.is_on("autoindex") && open == names {
            settings.set("listing", true);
        }
        settings.set("index", Value::list(open));
        Ok(())
    }

    /// An index that we do not look for keeps nginx from listing its folder.
    pub(super) fn keep_indexed_folders_unlisted(&self, scope: &Scope<'a>, outcome: &mut Outcome) {
        let runs_all =
            outcome.kind == Kind::FastCgi && outcome.settings.get("fastcgi.scripts").is_none();
        let is_known = |name: &String| match outcome.settings.get("index") {
            _ if name == "index.php" => runs_all,
            Some(Value::List(ours)) => ours.contains(&name.as_str().into()),
            _ => false,
        };
        let mut lines = scope.list(&["index"]).into_iter();
        if let Some(line) = lines.find(|line| !line.args.iter().all(is_known))
            && outcome.settings.remove("listing").is_some()
        {
            self.notes.missing(
                line.problem("`autoindex`: it would list the folders that have this index too"),
            );
        }
    }

    /// Whether the request is for a folder whose index `name` nginx would refuse in another location.
    fn is_index_refused(&mut self, name: &str, at: &Directive) -> Result<bool> {
        let (locations, own_folder) = (&self.server.locations, self.folder_prefix());
        if !self.request.uri.is("uri") {
            return Ok(false);
        }
        for (_, candidate) in &locations.candidates {
            let (there, Some(last)) = (
                &candidate.scope,
                candidate.conditions.iter().rfind(|it| it.matches),
            ) else {
                continue;
            };
            let refuses = there.own().all("return").next().is_some()
                || AddressRules::new(there).is_ok_and(|it| it.is_closed());
            if last.pattern.is_prefix() || !refuses {
                continue;
            }
            let prefix = &last.pattern.prefix;
            let folder = prefix
                .rfind('/')
                .map_or(&*own_folder, |end| &prefix[..=end]);
            let takes = |path: &str| {
                candidate
                    .conditions
                    .iter()
                    .all(|it| it.pattern.captures(path).is_some() == it.matches)
            };
            let is_taken = |inner| {
                let (folder, file) = (format!("{folder}{inner}"), format!("{folder}{inner}{name}"));
                takes(&file)
                    && !takes(&folder)
                    && locations
                        .at(&file)
                        .is_some_and(|it| std::ptr::eq(it.scope.own(), there.own()))
            };
            let end = match (is_taken(""), is_taken("a/")) {
                (false, false) => continue,
                (true, false) => "$",
                (false, true) => ".+/$",
                (true, true) => "(?:.+/)?$",
            };
            if self.path_matches(&format!("^{}{end}", escape(folder)), at)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
