//! Nothing runs past the limits, or reaches outside. A way round the time limit hangs its test.

use super::*;

#[test]
fn nothing_spins_past_the_time_limit() {
    let spin = "local function spin() while true do end end ";
    let endless = "setmetatable({}, { __len = function() return math.maxinteger - 1 end })";
    for body in [
        "spin()",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "while true do xpcall(error, spin) end",
        "local function deep() while true do pcall(deep) end end deep()",
        "tostring(setmetatable({}, { __tostring = spin }))",
        "error(setmetatable({}, { __tostring = spin }))",
        "local meta = {} local x = setmetatable({}, meta) meta.__close = spin local y <close> = x spin()",
        "table.sort({ 1, 2, 3 }, spin)",
        "string.gsub('a', 'a', spin)",
        "string.find(('a'):rep(5000), '.-.-.-.-.-b')",
        "string.match(('a'):rep(60), ('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
        "string.gsub(('('):rep(1e6), '%b()', '')",
        "for _ in (('a'):rep(5000)):gmatch('a*a*a*a*b') do end",
        "table.move({}, 1, 1 << 60, 2)",
        &format!("table.insert({endless}, 1, 1)"),
        &format!("table.remove({endless}, 1)"),
    ] {
        let body = format!("{spin}if request.path == '/' then {body} end");
        let interpreter = on_request(&body, Duration::from_millis(5));
        let error = answer(&interpreter, "/");
        let wanted = "/etc/edge.lua:2: the script has passed its `time_limit`";
        assert_eq!(error, wanted, "{body}");
        assert_eq!(answer(&interpreter, "/next"), "passed as /next");
    }
}

#[test]
fn a_close_handler_that_was_added_late_costs_only_its_request() {
    for handler in ["error('in close')", "while true do end"] {
        for failure in [
            "local z = nil + 1",
            "local all while true do all = { all } end",
        ] {
            let body = format!(
                "if request.path ~= '/' then return end local meta = {{}} local x = setmetatable({{}}, meta) \
                function meta.__close() {handler} end local y <close> = x {failure}"
            );
            let interpreter = on_request(&body, Duration::from_millis(100));
            assert!(answer(&interpreter, "/").starts_with("/etc/edge.lua:2: "));
            assert_eq!(answer(&interpreter, "/next"), "passed as /next");
        }
    }
}

#[test]
fn what_would_be_long_in_c_ends_at_once() {
    assert_eq!(run("return { body = (''):rep(1 << 60) .. '.' }"), ".");
    let find = "return { body = tostring(('a'):rep(1e6):find(('a'):rep(5e5) .. 'b', 1, true)) }";
    assert_eq!(run(find), "nil");
}

#[test]
fn nothing_grows_past_the_memory_limit() {
    for body in [
        "local text = ('a'):rep(1 << 40)",
        "local list = {} for i = 1, 1e9 do list[i] = i end",
        "local function deep() return 1 + deep() end deep()",
        "table.concat(setmetatable({}, { __index = rawlen }), '', 1, 1 << 60)",
    ] {
        let wanted = "/etc/edge.lua:2: the script has passed its `memory_limit`";
        let interpreter = on_request(body, PATIENT);
        assert_eq!(answer(&interpreter, "/"), wanted, "{body}");
        assert!(!interpreter.is_full());
    }
    let headers = "for i = 1, 1e9 do request.headers['a' .. i] = ('a'):rep(1000) end";
    assert!(run(headers).contains("256 KiB"));

    let hoarder = on_request("while true do all = { all, ('a'):rep(1000) } end", PATIENT);
    assert!(answer(&hoarder, "/").contains("memory_limit") && hoarder.is_full());
}

#[test]
fn one_stall_of_the_thread_is_not_the_scripts_time() {
    let interpreter = on_request(
        "for i = 1, 1000 do if i == 500 then print('stall') end end",
        STALL,
    );
    assert_eq!(answer(&interpreter, "/"), "passed as /");
}

#[test]
fn a_request_answers_for_what_it_holds_across_its_waits() {
    let body =
        "local all = {} while true do all[#all + 1] = ('a'):rep(900000) fetch('api', '/') end";
    let interpreter = on_request(body, PATIENT);
    let (mut request, mut state) = get("/");
    let (mut step, mut count) = (interpreter.on_request(&mut request, &mut state), 0);
    while let Ok(Step::Fetch(_, call)) = step {
        step = interpreter.resume(call, Err("down".into()), &mut request, &mut state);
        count += 1;
    }
    assert!(step.err().unwrap().to_string().contains("memory_limit"));
    assert!((3..=5).contains(&count), "{count}");
    assert!(!interpreter.is_full());
}

#[test]
fn requests_that_wait_or_are_given_up_do_not_fill_the_state() {
    let body =
        "request.context.a = ('a'):rep(1 << 19) local b = ('b'):rep(1 << 19) fetch('api', '/')";
    let interpreter = on_request(body, PATIENT);
    let wait = |_| {
        let (mut request, mut state) = get("/");
        let step = interpreter.on_request(&mut request, &mut state);
        assert!(matches!(step, Ok(Step::Fetch(..))) && !interpreter.is_full());
        (step, state)
    };
    let waiting = Vec::from_iter((0..20).map(wait));
    drop(waiting);
    (0..20).map(wait).for_each(drop);
}

#[test]
fn fetches_in_a_loop_come_to_an_end() {
    let interpreter = on_request("while true do fetch('api', '/') end", PATIENT);
    let (mut request, mut state) = get("/");
    let (mut step, mut count) = (interpreter.on_request(&mut request, &mut state), 0);
    while let Ok(Step::Fetch(_, call)) = step {
        step = interpreter.resume(call, Err("down".into()), &mut request, &mut state);
        count += 1;
    }
    assert_eq!(count, 32);
    assert!(step.err().unwrap().to_string().contains("at most 32"));
}

#[test]
fn the_globals_are_just_these() {
    let names = |table: &str| {
        run(&format!(
            "local names = {{}} for name in pairs({table}) do table.insert(names, name) end
            table.sort(names) return {{ body = table.concat(names, ' ') }}"
        ))
    };
    let globals = "_G _VERSION assert error fetch getmetatable ipairs math next on_request os pairs pcall \
        print rawequal rawget rawlen rawset select setmetatable string table tonumber tostring type utf8 xpcall";
    assert_eq!(names("_G"), globals);
    assert_eq!(names("os"), "clock date difftime time");
    assert!(!names("string").contains("dump"));
}

#[test]
fn the_table_functions_do_as_luas_own() {
    let steps = "local log, list = {}, {}
        math.randomseed(1)
        for i = 1, 2000 do
          local a, b, c = math.random(-1, #list + 2), math.random(#list + 1), math.random(#list + 1)
          local calls = {
            { table.insert, list, i }, { table.insert, list, a, i }, { table.remove, list }, { table.remove, list, a },
            { table.move, list, b, math.random(0, #list), c }, { table.sort, list }, { table.sort, list, math.ult },
            { table.concat, setmetatable({}, { __index = list }), '+', b, c }, { table.unpack, list, a, b },
          }
          local is_done, value = pcall(table.unpack(calls[math.random(#calls)]))
          log[i] = tostring(is_done and (value == list or value)) .. ':' .. table.concat(list, ',')
          if #list > 12 then list = {} end
        end
        local all = table.concat(log, ' ') ";
    let theirs: String = (mlua::Lua::new().load(format!("{steps}return all")).eval()).unwrap();
    assert_eq!(run(&format!("{steps}return {{ body = all }}")), theirs);
}
