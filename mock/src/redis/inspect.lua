-- Describes one key: a digest of its contents, when the last of its fields expires (or -1), and then
-- the names and values of whatever may be a number.
local key = KEYS[1]
local kind = redis.call('TYPE', key).ok
if kind == 'none' then return nil end
if kind == 'string' then
  local value = redis.call('GET', key)
  return {redis.sha1hex(value), -1, {'value', tonumber(value) and value or ''}}
end

local digest = redis.sha1hex(redis.call('DUMP', key))
if kind ~= 'hash' then
  local measure = ({list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN'})[kind]
  return {digest, -1, measure and {'length', tostring(redis.call(measure, key))} or {}}
end

-- From Redis 7.4, a hash whose fields all expire goes with the last of them.
local fields, last = redis.call('HGETALL', key), -1
for i = 1, #fields, 2 do
  local expiry = redis.pcall('HPEXPIRETIME', key, 'FIELDS', 1, fields[i])[1] or -1
  if expiry < 0 then return {digest, -1, fields} end
  last = math.max(last, expiry)
end
return {digest, last, fields}
