//! Holds our patterns against Lua's own, for tests and the fuzzer.

use crate::sandbox::Sandbox;
use mlua::{BString, Function, Lua};

/// Gives the results of each function as text. Only that there is an error counts, not its words.
const REPORT: &str = r#"
local text, pattern, template, start = ...
local lines = {}
local function note(is_done, ...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = ("%q"):format(values[i]) end
  lines[#lines + 1] = is_done and table.concat(values, ",") or "error"
  return is_done
end
note(pcall(string.find, text, pattern, start))
note(pcall(string.find, text, pattern, start, true))
note(pcall(string.match, text, pattern, start))
note(pcall(function()
  for a, b in text:gmatch(pattern, start) do note(true, a, b) end
end))
-- Lua finds a capture unfinished only once something uses it.
if note(pcall(string.gsub, text, pattern, function(a, b) return b end)) then
  note(pcall(string.gsub, text, pattern, template))
  note(pcall(string.gsub, text, pattern, { a = 1, b = false, [2] = "two" }, start))
end
return table.concat(lines, " | ")
"#;

/// Lua as it comes, and the sandbox.
pub struct PatternOracle([(Lua, Function); 2]);

impl Default for PatternOracle {
    fn default() -> Self {
        let sandbox = Sandbox::new(1 << 30).expect("there is memory");
        Self([Lua::new(), sandbox.lua].map(|lua| {
            let report = lua.load(REPORT).into_function().expect("it compiles");
            (lua, report)
        }))
    }
}

impl PatternOracle {
    /// Panics if the two differ.
    pub fn compare(&self, text: &[u8], pattern: &[u8], template: &[u8], start: i8) {
        let input = (
            BString::from(text),
            BString::from(pattern),
            BString::from(template),
            start,
        );
        let [theirs, ours] = (self.0.each_ref()).map(|(_, report)| {
            let report = report.call::<BString>(input.clone());
            report.expect("each error is caught")
        });
        assert_eq!(ours, theirs, "{input:?}");
    }
}
