-- Goes before a script's first line, with these comments dropped and the lines joined.
-- It refuses a key outside the slot of the declared ones, as a node that lacks the key's slot does.
local redis = (function(real)
  local function slot(key) return real.call('CLUSTER', 'KEYSLOT', key) end
  -- A script that declares no key may run on any node.
  local home = KEYS[1] and slot(KEYS[1])
  local function refusal(...)
    for _, key in ipairs(real.pcall('COMMAND', 'GETKEYS', ...)) do
      if slot(key) ~= home then
        return {err = 'ERR Script attempted to access a non local key in a cluster node'}
      end
    end
  end
  return setmetatable({
    call = function(...)
      local refused = refusal(...)
      if refused then error(refused) end
      return real.call(...)
    end,
    pcall = function(...) return refusal(...) or real.pcall(...) end,
  }, {__index = real})
end)(redis);
-- Valkey's name for it.
local server = pcall(function() return server end) and redis or nil;
