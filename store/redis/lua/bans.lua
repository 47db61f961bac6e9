-- Looks for a ban, and starts one if told to. The packed lengths begin
-- at request[at]. Returns the value, its expiry, and for a banned key the wait,
-- the offence and whether the ban is new.
local function judgeBan(key, value, at, shadow, wait, starting)
  local others, last, forget, offence, wasShadow, from, to = take(value, 0)
  local ends, oldNetwork
  if forget and to - from >= 7 then
    ends, oldNetwork = read('<d', value, from), sub(value, from + 8, to)
  end
  if not (ends and ends <= forget and offence < 2 ^ 31 - 1) or wasShadow > shadow then
    offence = 0
  elseif ends > now then
    return value, math.max(last, forget), math.max(wait, ends - now), offence, 0
  end
  if not starting then return value end

  -- An index is sorted by its members' text, so that a cursor is exact.
  local function member(time, network) return string.format('%016.0f ', time) .. network .. ' ' .. key end
  local function index(name, time, network)
    local reply = redis.pcall('ZLEXCOUNT', name, '-', string.format('(%016.0f', now))
    if type(reply) == 'table' and string.find(reply.err, 'WRONGTYPE') then
      call('SET', name, '', 'PX', '1') -- unlike DEL, this fails if Redis is out of memory
      call('DEL', name)
      reply = 0
    end
    call('ZADD', name, '0', member(time, network))
    if reply > 0 then call('ZREMRANGEBYRANK', name, '0', math.min(reply, 16) - 1) end
    local millis = math.ceil((time - now) / 1000) + 1 + spareMillis
    if call('PTTL', name) < millis then call('PEXPIRE', name, string.format('%.0f', millis)) end
  end

  local remembered, network, lengths, first = read('<dBc0I', request, at)
  wait = math.max(wait, (read('<d', request, first + 8 * math.min(offence, lengths - 1))))
  local newForget = now + wait + remembered
  index(KEYS[#KEYS], newForget, network)
  if oldNetwork and (forget ~= newForget or oldNetwork ~= network) then
    call('ZREM', KEYS[#KEYS], member(forget, oldNetwork))
  end
  if shadow == 0 then index(KEYS[#KEYS - 1], now + wait, network) end
  local ban = pack(HEAD, 0, newForget, offence + 1, shadow, 8 + #network) .. pack('<d', now + wait) .. network
  return others .. ban, math.max(last, newForget), wait, offence + 1, 1
end
