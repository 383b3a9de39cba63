std = "lua54"
-- Their job is to replace and remove parts of the standard library.
files["crates/script/src"] = { globals = { "fetch" }, ignore = { "121", "122", "532" } }
