-- Describes one key: its type, a digest of what its fields do not show, and its fields, each as a name, a
-- value and an expiry or -1. The digest is false where it would cost too much.
-- ARGV[1] is the most members that are digested. If ARGV[2] is 'only', the rest are the hash fields wanted.
local key = KEYS[1]
local kind = redis.call('TYPE', key).ok
if kind == 'none' then return nil end

local function brief(value)
  return value and (tonumber(value) and value or '#' .. redis.sha1hex(value))
end

if kind == 'string' then
  if redis.call('STRLEN', key) > 4096 then return {kind, false, {}} end
  return {kind, '', {{'value', brief(redis.call('GET', key)), -1}}}
end

if kind ~= 'hash' then
  local measure = ({list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN'})[kind]
  local length = measure and redis.call(measure, key)
  local digest = (length or 0) <= tonumber(ARGV[1]) and redis.sha1hex(redis.call('DUMP', key))
  return {kind, digest, length and {{'length', tostring(length), -1}} or {}}
end

local fields, fields_expire = {}, true
local function add(name, value)
  -- Before Redis 7.4 the command is unknown.
  local expiry = fields_expire and redis.pcall('HPEXPIRETIME', key, 'FIELDS', 1, name)[1]
  fields_expire = expiry
  fields[#fields + 1] = {name, brief(value), expiry or -1}
end
if ARGV[2] == 'only' then
  for i = 3, #ARGV do add(ARGV[i], redis.call('HGET', key, ARGV[i])) end
else
  local all = redis.call('HGETALL', key)
  for i = 1, #all, 2 do add(all[i], all[i + 1]) end
end
return {kind, '', fields}
