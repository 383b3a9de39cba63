//! What the operator writes: variables in the configuration, and password hashes.

use manyshake_config::environment::{Environment, Literals};
use manyshake_web::{HashKind, PasswordHash};
use toml::de::{DeTable, DeValue};

/// Any text can be expanded or is refused, and `$${` or a default gives any text as it is.
pub fn variables(text: &[u8]) {
    let Ok(text) = str::from_utf8(text) else {
        return;
    };
    expand(text);
    assert_eq!(expand(&text.replace("${", "$${")).as_deref(), Some(text));
    if !text.contains('}') && !text.contains("${") {
        let with_default = format!("${{MANYSHAKE_NOT_SET:-{text}}}");
        assert_eq!(expand(&with_default).as_deref(), Some(text));
    }
}

/// A hash that is taken can be checked, and lets no stranger in.
pub fn password_hash(text: &[u8]) {
    let Some(hash) = str::from_utf8(text).ok().and_then(PasswordHash::parse) else {
        return;
    };
    if !matches!(
        hash.kind,
        HashKind::Bcrypt(5..) | HashKind::Sha256Crypt(1001..) | HashKind::Sha512Crypt(1001..)
    ) {
        assert!(!hash.verify(text));
    }
}

fn expand(text: &str) -> Option<String> {
    let (mut environment, literals) = (Environment::default(), Literals::new());
    let mut table = DeTable::parse("a = ''").unwrap().into_inner();
    let (_, value) = table.iter_mut().next().unwrap();
    *value.get_mut() = DeValue::String(text.into());
    let result = environment.expand("", &mut table, &literals);
    environment.blame(&(0..usize::MAX), environment.conceal(text.into()));
    result.ok()?;
    Some(table.values().next()?.get_ref().as_str()?.into())
}
