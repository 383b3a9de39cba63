-- Takes away what reaches outside, and replaces what could run for long in C, where no hook fires.
local caught, note_line, metatables, memory_limit = ...
local error, getmetatable, rawget, select, type = error, getmetatable, rawget, select, type
local c_pcall, c_xpcall, c_setmetatable, c_rep = pcall, xpcall, setmetatable, string.rep
local c_concat, c_sort, c_unpack = table.concat, table.sort, table.unpack

-- Each coroutine counts its instructions from zero, so many short ones would never meet the hook.
coroutine, collectgarbage, dofile, load, loadfile, warn, string.dump = nil
os = { clock = os.clock, date = os.date, difftime = os.difftime, time = os.time }
getmetatable("").__metatable = false

-- `caught` fails again if the time is over.
local function settle(is_done, ...)
  if is_done then return true, ... end
  return false, caught((...))
end

function pcall(...)
  return settle(c_pcall(...))
end

local function handle(handler, is_done, ...)
  if is_done then return true, ... end
  return false, (select(2, settle(c_pcall(handler, ...))))
end

-- Lua's own would call the handler from within the hook.
function xpcall(run, handler, ...)
  return handle(handler, settle(c_pcall(run, ...)))
end

-- Hooks are off while these two run.
function setmetatable(object, metatable)
  if type(metatable) == "table" then
    if rawget(metatable, "__gc") ~= nil or rawget(metatable, "__close") ~= nil then
      error("a script cannot have `__gc` or `__close`", 2)
    end
    metatables[metatable] = true
  end
  return c_setmetatable(object, metatable)
end

function string.rep(text, count, separator)
  local size = #c_rep(text, 1) + #c_rep(separator or "", 1)
  if size == 0 then return "" end
  if size * (count + 0.0) > memory_limit then error("not enough memory", 2) end
  return c_rep(text, count, separator)
end

local function length(list)
  if type(list) ~= "table" then error("table expected, got " .. type(list), 3) end
  return #list
end

-- Neither a range nor `#list` need bear any relation to what a table holds.
local function move(source, first, last, to, target)
  target = target or source
  if to > first then
    for offset = last - first, 0, -1 do target[to + offset] = source[first + offset] end
  else
    for offset = 0, last - first do target[to + offset] = source[first + offset] end
  end
  return target
end
table.move = move

function table.insert(list, ...)
  local size, count, position, value = length(list), select("#", ...), ...
  if count == 1 then
    list[size + 1] = position
  elseif count ~= 2 then
    error("wrong number of arguments to 'insert'", 2)
  elseif position < 1 or position > size + 1 then
    error("bad argument #2 to 'insert' (position out of bounds)", 2)
  else
    move(list, position, size, position + 1)[position] = value
  end
end

function table.remove(list, position)
  local size = length(list)
  position = position or size
  if position ~= size and (position < 1 or position > size + 1) then
    error("bad argument #2 to 'remove' (position out of bounds)", 2)
  end
  local value = list[position]
  move(list, position + 1, size, position)[position < size and size or position] = nil
  return value
end

-- A metatable can make each item slow to read, and the items endless.
local function plain(list, first, last)
  if getmetatable(list) == nil then return list, first, last end
  first, last = first or 1, last or #list
  return move(list, first, last, first, {}), first, last
end

function table.concat(list, separator, first, last)
  list, first, last = plain(list, first, last)
  return c_concat(list, separator, first, last)
end

function table.unpack(list, first, last)
  return c_unpack(plain(list, first, last))
end

local function is_less(a, b) return a < b end

function table.sort(list, order)
  c_sort(list, order and function(a, b) return order(a, b) end or is_less)
end

local function locate(why)
  note_line()
  return why
end

-- A coroutine must not fail with a variable yet to be closed. mlua would close it on the dead
-- coroutine, where an error aborts the process.
return function(run)
  return function(request)
    local is_done, first, second = c_xpcall(run, locate, request)
    if not is_done then error(first, 0) end
    return first, second
  end
end
