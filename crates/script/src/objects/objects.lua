-- The objects that a script is given. All requests share them, so they must stay empty.
local native, suspend = ...
local error, pairs, select, setmetatable, tostring, type = error, pairs, select, setmetatable, tostring, type
local c_rawset, concat = rawset, table.concat
local is_shared = {}

local function object(get, set, iterate)
  local empty = setmetatable({}, { __index = get, __newindex = set, __pairs = iterate, __metatable = false })
  is_shared[empty] = true
  return empty
end

local function message(name)
  local headers = object(native["get_" .. name .. "_headers"], native["set_" .. name .. "_headers"], function()
    local lines, at = native.header_lines(name == "response"), 0
    return function()
      at = at + 2
      return lines[at - 1], lines[at]
    end
  end)
  -- `headers` is found without a call.
  return object(setmetatable({ headers = headers }, { __index = native["get_" .. name] }), native["set_" .. name])
end

function rawset(target, key, value)
  if is_shared[target] then error("`rawset` cannot change a request or a response", 2) end
  return c_rawset(target, key, value)
end

local function plain_headers(headers)
  if not is_shared[headers] then return headers end
  local copy = {}
  for name, value in pairs(headers) do
    copy[name] = copy[name] or {}
    copy[name][#copy[name] + 1] = value
  end
  return copy
end

function fetch(backend, url, options)
  native.prepare_fetch(backend, url, options, type(options) == "table" and plain_headers(options.headers) or nil)
  return suspend()
end

function print(...)
  local words = { ... }
  for i = 1, select("#", ...) do words[i] = tostring(words[i]) end
  native.print(concat(words, " "))
end

return message("request"), message("response"), plain_headers
