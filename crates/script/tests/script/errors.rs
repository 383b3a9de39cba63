//! What the log is told.

use super::*;

#[test]
fn each_mistake_gets_its_line_and_its_cause() {
    for (body, cause) in [
        (
            "local x = nil + 1",
            "attempt to perform arithmetic on a nil",
        ),
        ("error('no\\nsecond line')", "no\\nsecond line"),
        ("error('bare', 0)", "bare"),
        ("error({})", "table: "),
        ("io.open('/etc/passwd')", "global 'io'"),
        ("table.insert(nil, 1)", "table expected"),
        ("table.concat({ {} })", "invalid value"),
        ("string.gsub('a', 'a', '%2')", "invalid use of '%2'"),
        ("string.find('a', '[a')", "missing ']'"),
        ("local x = request.heders", "a request has no `heders`"),
        ("request.method = 'PUT'", "cannot be set"),
        ("request.headers = {}", "cannot be set"),
        ("request.path = 'a'", "starts with a slash"),
        ("request.url = '?a'", "starts with a slash"),
        ("request.headers['a: b'] = 'c'", "no header's name"),
        ("request.headers.a = 'b\\r\\nc: d'", "line break"),
        ("request.headers.a = { 'b', 'c\\0' }", "line break"),
        ("request.headers.a = true", "not boolean"),
        ("request.headers.host = 'a'", "HTTP itself"),
        ("request.headers['Content-Length'] = 1", "HTTP itself"),
        ("request.headers['remote-user'] = 'root'", "own word"),
        ("rawset(request, 'path', '/')", "`rawset`"),
        ("setmetatable(request.headers, {})", "protected metatable"),
        ("setmetatable({}, { __gc = print })", "`__gc`"),
        ("fetch('other', '/')", "`other` is not in"),
        ("fetch('api', 'http://a/')", "starts with a slash"),
        ("fetch('api', '/a/%2e./b')", "such as `..`"),
        ("fetch('api', '/', { method = 'A B' })", "a method"),
        ("fetch('api', '/', { timeout = 0/0 })", "in seconds"),
        (
            "fetch('api', '/', { headers = { host = 'a\\nb' } })",
            "`host`",
        ),
        ("fetch('api', '/', { header = {} })", "unknown key `header`"),
    ] {
        let error = run(&format!("local unused\n{body}"));
        let is_right = error.starts_with("/etc/edge.lua:3: ") && error.contains(cause);
        assert!(is_right && !error.contains("built-in"), "{body}: {error}");
    }
}

#[test]
fn a_bad_answer_gets_the_line_of_its_function() {
    for (body, cause) in [
        ("return 403", "a table such as"),
        ("return false", "a table such as"),
        ("return nil, 'it is down'", "it is down"),
        ("return { code = 403 }", "unknown key `code`"),
        ("return { status = 101 }", "200 to 599"),
        ("return { headers = { a = '\\n' } }", "line break"),
        (
            "return { headers = { connection = 'close' } }",
            "HTTP itself",
        ),
    ] {
        let error = run(body);
        let is_right = error.starts_with("/etc/edge.lua:1: ") && error.contains(cause);
        assert!(is_right, "{body}: {error}");
    }
}

#[test]
fn a_script_that_cannot_load_says_why() {
    for (source, cause) in [
        ("\nfunction on_request(", ":2: <name> or '...' expected"),
        ("\n\nerror('early')", ":3: early"),
        ("local function on_request() end", "without `local`"),
        ("on_response = 1", "`on_response` is not a function"),
        ("\nfetch('api', '/')", ":2: `fetch` works only in"),
        ("\x1bLua", "binary chunk"),
        ("\nwhile true do end", ":2: the script has passed its `time"),
    ] {
        let time_limit = if source.contains("while") {
            Duration::ZERO
        } else {
            PATIENT
        };
        let error = load(source, time_limit).err().unwrap().to_string();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn pcall_catches_our_errors_as_strings() {
    let body = "local _, why = pcall(function() request.path = 'a' end)
        local _, handled = xpcall(error, function(it) return it.code end, { code = 7 })
        return { body = why .. handled }";
    assert_eq!(run(body), "a path starts with a slash7");
}
