-- `gmatch` and `gsub`, made of single searches.
local next_match = ...
local error, tostring, type = error, tostring, type
local byte, find, sub, concat = string.byte, string.find, string.sub, table.concat
local CARET, ZERO = byte("^0", 1, 2)

function string.gmatch(text, pattern, start)
  -- Here a caret is no anchor.
  if byte(pattern) == CARET then pattern = "%" .. pattern end
  local last_end
  local function advance(first, last, ...)
    if not first then return end
    start, last_end = last + 1, last
    return ...
  end
  return function() return advance(next_match(text, pattern, start, last_end)) end
end

-- `template` with each `%0` to `%9` and `%%` filled in.
local function expand(template, whole, ...)
  local parts, captures, from = {}, { [0] = whole, ... }, 1
  while true do
    local at = find(template, "%", from, true)
    if not at then return concat(parts) .. sub(template, from) end
    local escaped = sub(template, at + 1, at + 1)
    local value = escaped == "%" and "%" or captures[(byte(escaped) or 0) - ZERO]
    if not value or escaped > "9" then
      error("invalid use of '%" .. escaped .. "' in replacement string", 0)
    end
    parts[#parts + 1] = sub(template, from, at - 1) .. value
    from = at + 2
  end
end

function string.gsub(text, pattern, replacement, most)
  local kind = type(replacement)
  if kind == "number" then
    kind, replacement = "string", tostring(replacement)
  elseif kind ~= "string" and kind ~= "table" and kind ~= "function" then
    error("bad argument #3 to 'gsub' (string/function/table expected, got " .. kind .. ")", 2)
  end
  local is_fixed = kind == "string" and not find(replacement, "%", 1, true)
  local parts, count, last_end = {}, 0, nil
  local function replace(first, last, ...)
    if not first then return false end
    local value = replacement
    if kind == "table" then
      value = replacement[...]
    elseif kind == "function" then
      value = replacement(...)
    elseif not is_fixed then
      value = expand(replacement, sub(text, first, last), ...)
    end
    if value and type(value) ~= "string" and type(value) ~= "number" then
      error("invalid replacement value (a " .. type(value) .. ") in 'gsub'", 0)
    end
    parts[2 * count + 1] = sub(text, (last_end or 0) + 1, first - 1)
    parts[2 * count + 2] = value or sub(text, first, last)
    count, last_end = count + 1, last
    return byte(pattern) ~= CARET
  end
  while (not most or count < most + 0) and replace(next_match(text, pattern, (last_end or 0) + 1, last_end)) do end
  return concat(parts) .. sub(text, (last_end or 0) + 1), count
end
