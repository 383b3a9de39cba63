//! Keeps a PIN or a pasted key out of errors that quote what they were given.

use clap::error::{ContextKind, ErrorKind};

/// `message`, cut off where a PIN may start.
pub fn message(mut message: String) -> String {
    if let Some(start) = pin_start(&message) {
        message.replace_range(start.., "(the rest is not shown, since it may be a PIN)");
    }
    message
}

/// `error`, or one that quotes no argument. A blank in an unquoted URI makes any stray argument
/// a possible piece of the PIN.
pub fn usage(error: clap::Error) -> clap::Error {
    if std::env::args_os().any(|argument| argument.to_string_lossy().contains("-----BEGIN")) {
        let message = "an argument holds PEM text; give the name of the file, not its contents\n";
        return clap::Error::raw(ErrorKind::InvalidValue, message);
    }
    let is_suspect = |text: &str| pin_start(text).is_some() || text.contains("pkcs11:");
    let has_uri = std::env::args_os().any(|argument| is_suspect(&argument.to_string_lossy()));
    let context = |kind| error.get(kind).map(ToString::to_string);
    let what = match (error.kind(), context(ContextKind::InvalidValue)) {
        (ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand, _) if has_uri => {
            match context(ContextKind::SuggestedArg) {
                Some(flag) => format!("an unexpected argument, similar to '{flag}',"),
                None => "an unexpected argument".into(),
            }
        }
        (_, Some(value)) if is_suspect(&value) => {
            let flag = context(ContextKind::InvalidArg).unwrap_or_default();
            format!("the invalid value for '{flag}'")
        }
        _ => return error,
    };
    let message = format!(
        "{what} is not shown, since it may hold a PIN; a pkcs11: URI goes after --key, in quotes\n"
    );
    clap::Error::raw(error.kind(), message)
}

fn pin_start(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    let end_of = |marker: &str| Some(text.find(marker)? + marker.len());
    ["pin-value=", "pin_value=", "pin="]
        .into_iter()
        .filter_map(end_of)
        .min()
}
