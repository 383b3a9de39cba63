//! Compiles a format into steps, each a piece of fixed text and then a value.

use crate::cursor::BLOCK_LEN;
use crate::specifier::{NumberField, SpecifierArguments, ValueSource};
use crate::{Escape, Slot, Timing};

const COMBINED: &str = r#"%h %l %u %t "%r" %>s %b "%{referer}i" "%{user-agent}i""#;
const JSON: &str = concat!(
    r#"{"time":"%{%Y-%m-%dT%H:%M:%S}t.%{msec_frac}t%{%z}t","client":"%h","user":"%u","#,
    r#""host":"%V","method":"%m","path":"%U","query":"%q","protocol":"%H","status":%s,"#,
    r#""received":%I,"sent":%O,"seconds":%{duration}x,"referer":"%{referer}i","#,
    r#""agent":"%{user-agent}i","tls":"%{ssl.protocol-version}x","site":"%v","#,
    r#""route":"%{route}x","backend":"%{backend}x","error":"%{error}x","#,
    r#""request_id":"%{request-id}x"}"#,
);

/// A compiled format.
#[derive(Debug)]
pub struct Format {
    pub(crate) steps: Vec<FormatStep>,
    pub(crate) escape: Escape,
    pub(crate) arguments: SpecifierArguments,
}

#[derive(Debug)]
pub(crate) struct FormatStep {
    pub(crate) text: [u8; BLOCK_LEN],
    pub(crate) text_len: usize,
    pub(crate) source: ValueSource,
    pub(crate) style: Style,
}

/// How a value is set in its line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    /// As it is, or `-`.
    Text,
    /// As it is, or `null`.
    Bare,
    /// In quotes, or `null`.
    Quoted,
}

impl Style {
    fn missing(self) -> &'static str {
        match self {
            Self::Text => "-",
            Self::Bare | Self::Quoted => "null",
        }
    }
}

/// What is wrong with a format.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FormatError {
    #[error("cannot use `{0}` in the log's format: {1}")]
    Specifier(String, String),
    #[error("the log's format has a `%{{` with no `}}`")]
    Unclosed,
    #[error("the log's format ends inside a specifier; write %% for a percent sign")]
    Unfinished,
    #[error("the log's format must be one line")]
    SeveralLines,
    #[error(
        "the log's format has no specifier; write combined, json, or a format such as '%h %r %s'"
    )]
    NoSpecifier,
    #[error("the json format needs `escape = \"json\"`; leave `escape` out")]
    WrongEscape,
    #[error("the log's format does not make valid JSON: {0}")]
    NotJson(String),
}

impl Format {
    /// `text` is `combined`, `json`, or a format. Unless `escape` says otherwise, one that starts
    /// with `{` is JSON.
    pub fn compile(text: &str, escape: Option<Escape>) -> Result<Self, FormatError> {
        let text = match text.trim_end_matches('\n') {
            "combined" => COMBINED,
            "json" if escape == Some(Escape::Apache) => return Err(FormatError::WrongEscape),
            "json" => JSON,
            text if text.contains(['\n', '\r']) => return Err(FormatError::SeveralLines),
            text => text,
        };
        let first = text.trim_start().chars().next();
        let usual = match first {
            Some('{') => Escape::Json,
            _ => Escape::Apache,
        };
        let escape = escape.unwrap_or(usual);
        let mut compiler = Compiler {
            format: Self {
                steps: Vec::new(),
                escape,
                arguments: SpecifierArguments::default(),
            },
            is_document: escape == Escape::Json && matches!(first, Some('{' | '[')),
            text: Vec::new(),
            place: JsonContext::Outside,
            outline: String::new(),
        };
        compiler.read(text)?;
        if text == COMBINED {
            compiler.add_step(ValueSource::ReceivedIfRelay, Style::Text);
        }
        compiler.finish()
    }

    /// The headers of a request that it shows, by their names in lower case.
    pub fn request_fields(&self) -> &[(Slot, String)] {
        &self.arguments.request_fields
    }

    /// Those of a response.
    pub fn response_fields(&self) -> &[(Slot, String)] {
        &self.arguments.response_fields
    }

    /// Whether it shows any time but the total.
    pub fn shows_phases(&self) -> bool {
        let is_phase =
            |source| matches!(source, ValueSource::Seconds(timing) if timing != Timing::Total);
        self.steps.iter().any(|step| is_phase(step.source))
    }

    /// Whether it shows the text in `slot`.
    pub fn shows(&self, slot: Slot) -> bool {
        (self.steps.iter()).any(|step| step.source == ValueSource::Slot(slot))
    }

    pub(crate) fn slots(&self) -> usize {
        self.arguments.slots()
    }
}

struct Compiler {
    format: Format,
    /// Each line must be JSON. A format of another kind may still escape as JSON does.
    is_document: bool,
    /// Fixed text that is in no step yet.
    text: Vec<u8>,
    place: JsonContext,
    /// The format with a stand-in for each value, which parses as JSON only if every line does.
    outline: String,
}

/// Where the fixed text so far has left a reader of JSON.
#[derive(Clone, Copy, PartialEq)]
enum JsonContext {
    Outside,
    AtStartOfString,
    InString,
    AfterBackslash,
}

impl Compiler {
    fn read(&mut self, mut rest: &str) -> Result<(), FormatError> {
        while let Some(character) = rest.chars().next() {
            if character == '%' && !rest.starts_with("%%") {
                let source = self.format.arguments.take(&mut rest)?;
                self.add_value(source, &mut rest);
            } else {
                self.add_character(character);
                rest = &rest[character.len_utf8() + usize::from(character == '%')..];
            }
        }
        match self.format.steps.is_empty() {
            true => Err(FormatError::NoSpecifier),
            false => Ok(()),
        }
    }

    fn add_character(&mut self, character: char) {
        self.text.extend(character.encode_utf8(&mut [0; 4]).bytes());
        self.outline.push(character);
        self.place = match (self.place, character) {
            (JsonContext::Outside, '"') => JsonContext::AtStartOfString,
            (JsonContext::Outside, _) => JsonContext::Outside,
            (JsonContext::AfterBackslash, _) => JsonContext::InString,
            (_, '"') => JsonContext::Outside,
            (_, '\\') => JsonContext::AfterBackslash,
            _ => JsonContext::InString,
        };
    }

    fn add_value(&mut self, source: ValueSource, rest: &mut &str) {
        if self.format.escape == Escape::Apache {
            return self.add_step(source, Style::Text);
        }
        let (style, stand_in) = match self.place {
            // A client's text is a string even where the format has left the quotes out.
            JsonContext::Outside if self.is_document && source.is_text() => {
                (Style::Quoted, " null ")
            }
            // Its leading zeros are no number.
            JsonContext::Outside if matches!(source, ValueSource::Fraction(..)) => {
                (Style::Bare, "007")
            }
            JsonContext::Outside
                if matches!(source, ValueSource::Number(NumberField::SinceEpoch(..))) =>
            {
                (Style::Bare, "17")
            }
            JsonContext::Outside => (Style::Bare, " null "),
            // The step takes both quotes over, so that it can leave them out.
            JsonContext::AtStartOfString if rest.starts_with('"') => {
                self.text.pop();
                self.outline.pop();
                (*rest, self.place) = (&rest[1..], JsonContext::Outside);
                (Style::Quoted, " null ")
            }
            _ => {
                self.place = JsonContext::InString;
                (Style::Text, "-")
            }
        };
        self.outline += stand_in;
        self.add_step(source, style);
    }

    fn add_step(&mut self, source: ValueSource, style: Style) {
        if source == ValueSource::Missing {
            return self.text.extend(style.missing().as_bytes());
        }
        let text = std::mem::take(&mut self.text);
        let mut rest = &text[..];
        while rest.len() > BLOCK_LEN {
            self.push(&rest[..BLOCK_LEN], ValueSource::Nothing, Style::Text);
            rest = &rest[BLOCK_LEN..];
        }
        self.push(rest, source, style);
    }

    fn push(&mut self, text: &[u8], source: ValueSource, style: Style) {
        self.format.steps.push(FormatStep {
            text: std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)),
            text_len: text.len(),
            source,
            style,
        });
    }

    fn finish(mut self) -> Result<Format, FormatError> {
        if self.is_document
            && let Err(error) = serde_json::from_str::<serde_json::Value>(&self.outline)
        {
            // Its position is in the outline, which nobody sees.
            let error = error.to_string();
            let why = error.split(" at line").next().unwrap_or_default();
            return Err(FormatError::NotJson(why.into()));
        }
        self.text.push(b'\n');
        self.add_step(ValueSource::Nothing, Style::Text);
        Ok(self.format)
    }
}
