//! `request`, `response` and `fetch`.

use super::*;
use manyshake_http::Response;

#[test]
fn a_target_is_read_decoded_and_written_escaped() {
    let fields =
        "return { body = table.concat({ request.method, request.host, request.path, request.query,
        request.url, request.client, request.headers.host }, ' ') }";
    assert_eq!(
        answer(&on_request(fields, PATIENT), "/x/..//%61?b=%20"),
        "GET a.test /a b=%20 /x/..//%61?b=%20 192.0.2.1 A.test.:8443"
    );
    for (body, target) in [
        ("request.path = request.path", "/a%2Fb?q"),
        (
            "request.path = '/ \\r\\n?#%;é'",
            "/%20%0D%0A%3F%23%25%3B%C3%A9?q",
        ),
        ("request.query = 'a=%20 &b#\\n'", "/a%2Fb?a=%20%20&b%23%0A"),
        ("request.query = nil", "/a%2Fb"),
        ("request.url = '/v2' .. request.url", "/v2/a%2Fb?q"),
    ] {
        let passed = answer(&on_request(body, PATIENT), "/a%2Fb?q");
        assert_eq!(passed, format!("passed as {target}"));
    }
}

#[test]
fn calls_that_wait_each_keep_their_own_request() {
    let body = "if not first then first = request.headers end
        request.context.seen = (request.context.seen or '') .. request.path
        local got = fetch('api', request.path .. ' ?x', { method = 'POST', body = 'b', headers = request.headers })
        return { body = request.context.seen .. request.path .. first.who .. got.body .. got.headers.a }";
    let interpreter = on_request(body, PATIENT);
    let waiting = ["/1", "/2", "/3"].map(|path| {
        let (mut request, mut state) = get(path);
        request.fields.push("Who", path);
        let Ok(Step::Fetch(fetch, call)) = interpreter.on_request(&mut request, &mut state) else {
            panic!("it does not wait");
        };
        assert_eq!(fetch.request.target, format!("{path}%20?x"));
        assert_eq!(fetch.request.fields.get("who"), Some(path.as_bytes()));
        assert_eq!(
            (fetch.request.method, &fetch.body[..]),
            (Method::POST, &b"b"[..])
        );
        (path, call, request, state)
    });
    for (path, call, mut request, mut state) in waiting.into_iter().rev() {
        let mut response = Response::new(200);
        response.fields.push("A", path);
        let result = Ok((response, path.into()));
        let Ok(Step::Reply(reply)) = interpreter.resume(call, result, &mut request, &mut state)
        else {
            panic!("it does not answer");
        };
        assert_eq!(reply.1, path.repeat(5));
    }
}

#[test]
fn a_response_keeps_a_true_length() {
    let source = "function on_response(response, request)
        if request.path == '/write' then request.path = '/' end
        local cookies = response.headers['set-cookie']
        table.insert(cookies, 'was=' .. response.status)
        response.status, response.headers['Set-Cookie'] = 200, cookies
      end";
    let interpreter = load(source, PATIENT).unwrap();
    let pass = |target, status| {
        let (mut response, (mut request, mut state)) = (Response::new(status), get(target));
        response.length = Some(5);
        response.fields.push("Set-Cookie", "a=1, 2");
        response.fields.push("Set-Cookie", "b=3");
        let result = interpreter.on_response(&mut response, &mut request, &mut state);
        result.map(|()| response).map_err(|error| error.to_string())
    };
    let response = pass("/", 404).unwrap();
    assert_eq!((response.status, response.length), (200, Some(5)));
    assert_eq!(
        response.fields.joined("set-cookie", "|").unwrap(),
        b"a=1, 2|b=3|was=404"
    );
    assert_eq!(pass("/", 304).unwrap().length, Some(0));
    assert!(
        pass("/", 101)
            .unwrap_err()
            .contains(":5: the status of an upgrade")
    );
    assert!(
        pass("/write", 200)
            .unwrap_err()
            .contains(":2: a request can be changed only")
    );
}
