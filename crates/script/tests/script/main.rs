//! Scripts, with no server around them.

mod errors;
mod limits;
mod objects;
mod patterns;

use manyshake_http::{Method, Request};
use manyshake_script::{Host, Interpreter, RequestState, Script, ScriptError, Step};
use std::sync::Arc;
use std::time::Duration;

struct PlainHost;

impl Host for PlainHost {
    fn is_protected(&self, name: &str) -> bool {
        name == "remote-user"
    }

    fn reads_as(&self, name: &[u8], other: &str) -> bool {
        name.eq_ignore_ascii_case(other.as_bytes())
    }

    /// Stands in for a scheduler that keeps the thread off its CPU.
    fn print(&self, line: &str) {
        if line.ends_with("stall") {
            std::thread::sleep(STALL);
        }
    }
}

const STALL: Duration = Duration::from_millis(500);
const PATIENT: Duration = Duration::from_secs(60);

fn load(source: &str, time_limit: Duration) -> Result<Interpreter, ScriptError> {
    Interpreter::new(&Arc::new(Script {
        path: "/etc/edge.lua".into(),
        source: Arc::new(source.into()),
        time_limit,
        memory_limit: 4 << 20,
        backends: vec!["api".into()],
        host: Box::new(PlainHost),
    }))
}

/// `body` starts on line 2.
fn on_request(body: &str, time_limit: Duration) -> Interpreter {
    let source = format!("function on_request(request)\n{body}\nend");
    load(&source, time_limit).unwrap()
}

fn get(target: &str) -> (Request, RequestState) {
    let request = Request::new(Method::GET, target.into(), "A.test.:8443".into());
    (request, RequestState::new([192, 0, 2, 1].into()))
}

/// The body of the script's answer to a GET of `target`, or else its error.
fn answer(interpreter: &Interpreter, target: &str) -> String {
    let (mut request, mut state) = get(target);
    match interpreter.on_request(&mut request, &mut state) {
        Ok(Step::Reply(reply)) => String::from_utf8_lossy(&reply.1).into(),
        Ok(Step::Pass) => format!("passed as {}", request.target),
        Ok(Step::Fetch(..)) => "waits".into(),
        Err(error) => error.to_string(),
    }
}

fn run(body: &str) -> String {
    answer(&on_request(body, PATIENT), "/")
}
