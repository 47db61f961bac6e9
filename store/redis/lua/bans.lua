-- An index is sorted by its members' text, so that a cursor is exact.
local function member(key, time, network) return string.format('%016.0f ', time) .. network .. ' ' .. key end

local function index(name, key, time, network)
  local entry = member(key, time, network)
  if redis.pcall('ZSCORE', name, entry) == '0' then return end
  local reply = redis.pcall('ZLEXCOUNT', name, '-', string.format('(%016.0f', now))
  if type(reply) == 'table' and string.find(reply.err, 'WRONGTYPE') then
    call('SET', name, '', 'PX', '1') -- unlike DEL, this fails if Redis is out of memory
    call('DEL', name)
    reply = 0
  end
  call('ZADD', name, '0', entry)
  if reply > 0 then call('ZREMRANGEBYRANK', name, '0', math.min(reply, 16) - 1) end
  local millis = math.ceil((time - now) / 1000) + 1 + spareMillis
  if call('PTTL', name) < millis then call('PEXPIRE', name, string.format('%.0f', millis)) end
end

-- Looks for a ban, and starts one if told to. If imposed, that is the number of
-- an offence whose ban an instance began alone. The packed lengths begin at
-- request[at]. Returns the value, its expiry, and for a banned key the wait,
-- the offence and whether the ban is new.
local function judgeBan(key, value, at, shadow, wait, looking, starting, imposed)
  local bans, offences = KEYS[#KEYS - 1], KEYS[#KEYS]
  local others, last, forget, offence, wasShadow, from, to = take(value, 0)
  local ends, oldNetwork
  if forget and to - from >= 7 then
    ends, oldNetwork = read('<d', value, from), sub(value, from + 8, to)
  end
  if not (ends and ends <= forget and offence < 2 ^ 31 - 1) or wasShadow > shadow then
    offence = 0
  elseif imposed and shadow == wasShadow and ends > now and now + (select(4, read('<dBc0Id', request, at))) > ends then
    redis.pcall('ZREM', bans, member(key, ends, oldNetwork))
  elseif ends > now then
    if not looking then -- Redis may have evicted an index
      index(offences, key, forget, oldNetwork)
      if wasShadow == 0 then index(bans, key, ends, oldNetwork) end
    end
    return value, math.max(last, forget), math.max(wait, ends - now), offence, 0
  end
  if imposed then
    offence = math.max(offence, imposed) - 1
  elseif looking or not starting then
    return value
  end

  local remembered, network, lengths, first = read('<dBc0I', request, at)
  wait = math.max(wait, (read('<d', request, first + 8 * math.min(offence, lengths - 1))))
  local newForget = now + wait + remembered
  index(offences, key, newForget, network)
  if oldNetwork and (forget ~= newForget or oldNetwork ~= network) then
    call('ZREM', offences, member(key, forget, oldNetwork))
  end
  if shadow == 0 then index(bans, key, now + wait, network) end
  local ban = pack(HEAD, 0, newForget, offence + 1, shadow, 8 + #network) .. pack('<d', now + wait) .. network
  return others .. ban, math.max(last, newForget), wait, offence + 1, 1
end
