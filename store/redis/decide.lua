-- Decides a batch of queries. It repeats internal/algorithm and the rules of
-- store/memory; wire.go describes its argument and reply, state.go its values.
--
-- KEYS: one for each check, then the two ban indexes if any check has bans.
-- ARGV: the packed checks; in tests, also the time.
-- Times are microseconds, and all numbers stay below 2^53, where doubles are exact.

local KEYS, request = KEYS, ARGV[1]
local call, pack, read, sub = redis.call, struct.pack, struct.unpack, string.sub
local SLIDING, BUCKET = 0, 2
local CHARGE, RECORD = 0, 2
local ADMITTED, CROWDED, LIMITED, BANNED = 0, 1, 2, 3
local HEAD, HEAD_SIZE, HIT, HIT_SIZE = '<ddIIH', 26, '<dI', 12
local DAY = 86400e6

local now, spareMillis = ARGV[2], 0
if now then
  now, spareMillis = now + 0, 3600e3 -- a test's clock stands still while Redis's runs
else
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Splits a value into its record with the given id and its other live records.
-- Returns those others and their last expiry, then the record's expiry, two
-- numbers and the bounds of its tail. A malformed value counts as empty.
local function take(value, id)
  local others, last, size, at = '', now, #value, 1
  local expires, first, second, from, to
  while at <= size do
    if at + HEAD_SIZE - 1 > size then return '', now end
    local itsID, itsExpiry, a, b, length, tail = read(HEAD, value, at)
    local after = tail + length
    if after - 1 > size or not (itsExpiry < now + 7400 * DAY) then return '', now end
    if itsExpiry > now then
      if itsID == id then
        expires, first, second, from, to = itsExpiry, a, b, tail, after - 1
      else
        others = others .. sub(value, at, after - 1)
        if itsExpiry > last then last = itsExpiry end
      end
    end
    at = after
  end
  return others, last, expires, first, second, from, to
end

-- Each algorithm takes a counter, as take returns it, and charges it if told to
-- and the cost fits; a record charges what fits. It returns the counter's
-- record and expiry, what fitted before, the wait for the cost, what remains,
-- and the time until that rises.

-- Returns when the hits in value[from..to] will have freed cost.
local function whenFreed(value, from, to, expires, cost)
  for at = from, to, HIT_SIZE do
    local hitExpires, hitCost = read(HIT, value, at)
    cost = cost - hitCost
    if cost <= 0 then return hitExpires < expires and hitExpires or expires end
  end
  return expires
end

-- A sliding counter keeps its newest hit in the head and the older ones in the
-- tail, of which only the start is read. A fixed one is a single hit.
local function countHits(value, id, kind, count, window, _, cost, charging, record, expires, used, newest, from, to)
  if not expires or expires > now + window + DAY or (to - from + 1) % HIT_SIZE ~= 0 then
    expires, used, newest, from, to = now, 0, 0, 1, 0
  end
  local oldest
  while from < to do
    local hitExpires, hitCost = read(HIT, value, from)
    if hitExpires > now then
      oldest = hitExpires < expires and hitExpires or expires
      break
    end
    used, from = used - hitCost, from + HIT_SIZE
  end
  if not oldest or used < newest then used = newest end

  local room, wait, tail = count - used, 0, oldest and sub(value, from, to) or ''
  if record and room > 0 and room < cost then cost = room end
  if room < cost then
    wait = whenFreed(value, from, to, expires, cost - room) - now
    if room < 0 then return pack(HEAD, id, expires, used, newest, #tail) .. tail, expires, 0, wait, 0, whenFreed(value, from, to, expires, 1 - room) - now end
  elseif charging then
    if used == 0 then
      expires = now + window
    elseif kind == SLIDING and now + window > expires then
      local sharedFrom = now + window
      if count > 128 then
        local slice = window + 127
        sharedFrom = sharedFrom - sharedFrom % ((slice - slice % 128) / 128)
      end
      if expires < sharedFrom then
        tail, oldest, newest = tail .. pack(HIT, expires, newest), oldest or expires, 0
      end
      expires = now + window
    end
    used, newest = used + cost, newest + cost
  end
  if used == 0 then return '', now, room, 0, count, 0 end
  return pack(HEAD, id, expires, used, newest, #tail) .. tail, expires, room, wait, count - used, (oldest or expires) - now
end

local function countBucket(_, id, _, count, window, burst, cost, charging, record, expires, slack, rate)
  -- Returns the quotient and the rest of (a*b + c) / d, for a, c and d below
  -- 2^49 and b below 2^33. A large product is built three bits at a time.
  local function mulAddDiv(a, b, c, d)
    local fmod, sum = math.fmod, a * b + c
    if sum < 2 ^ 53 then
      local rest = fmod(sum, d)
      return (sum - rest) / d, rest
    end
    local quotient, rest = 0, 0
    for shift = 30, 0, -3 do
      sum = rest * 8 + math.floor(b / 2 ^ shift) % 8 * a + (shift == 0 and c or 0)
      rest = fmod(sum, d)
      quotient = quotient * 8 + (sum - rest) / d
    end
    return quotient, rest
  end
  local function debtOver(divisor)
    if expires <= now then return 0, 0 end
    local quotient, rest = mulAddDiv(expires - now - 1, rate, rate - slack + divisor - 1, divisor)
    return quotient, divisor - 1 - rest
  end
  local function changeRate()
    local span, added = debtOver(count)
    expires, slack, rate = now + span, added, count
  end
  local function waitFor(misfit)
    return expires - mulAddDiv(window, burst - misfit, slack, rate) - now
  end

  if not expires or slack >= rate or (expires - now) * rate > 2 ^ 32 * window then
    expires, slack, rate = now, 0, count
  end
  local raised = count > rate
  if raised then changeRate() end
  local room, wait = math.max(0, burst - debtOver(window)), 0
  local remaining = room
  if record and room > 0 and room < cost then cost = room end
  if room < cost then
    wait = waitFor(cost)
  elseif charging then
    if rate ~= count then changeRate() end
    local span, rest = mulAddDiv(window, cost, 0, rate)
    expires, slack, remaining = expires + span, slack - rest, room - cost
    if slack < 0 then expires, slack = expires + 1, slack + rate end
  end
  if remaining == burst then return '', now, room, 0, burst, 0 end
  return pack(HEAD, id, expires, slack, rate, 0), expires, room, wait, remaining, waitFor(remaining + 1), raised
end

-- Looks for a ban, and starts one if wait is positive. The packed lengths begin
-- at request[at]. Returns the value, its expiry, and for a banned key the wait,
-- the offence and whether the ban is new.
local function judgeBan(key, value, at, shadow, wait)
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
  if wait == 0 then return value end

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

-- unpack is limited to a few thousand values.
local CHUNK = 4000
local checks, start = read('<I', request)
local stored = call('MGET', unpack(KEYS, 1, checks < CHUNK and checks or CHUNK))
for k = CHUNK + 1, checks do stored[k] = call('MGET', KEYS[k])[1] end

-- For each key that a settled query changed, the last check that did so.
local changedBy, expiries = {}, {}
local numbers, filled, details, detailsSize = {now, 0, 0, 0}, 1, nil, 0

-- Runs check k, whose bytes begin at request[at], and leaves the key's new
-- value in values[k]. It charges on trust; if that trust was misplaced, it is
-- run again. Returns whether it refuses the query, whether it ends the query,
-- and where the next check begins.
local values = {}
local function run(k, begin, trusting, refused)
  local mode, shadow, watched, ends, cost, reserved, limits, banSize, at = read('<BBBBIdII', request, begin)
  local key, record, mark = KEYS[k], mode == RECORD, filled
  local value, expiry = values[changedBy[key]] or stored[k] or '', now
  local charging = record or trusting and mode == CHARGE
  local verdict, wait, changed, exhausted, alone = ADMITTED, 0, charging, false, false
  for _ = 1, limits do
    local id, kind, count, burst, window
    id, kind, count, burst, window, at = read('<dBIId', request, at)
    local others, last, expires, first, second, from, to = take(value, id)
    local counter, ends, room, itsWait, remaining, reset, raised = (kind == BUCKET and countBucket or countHits)(
      value, id, kind, count, window, burst, cost, charging, record, expires, first, second, from, to)
    alone = others == ''
    value, expiry = alone and counter or counter .. others, ends > last and ends or last
    if raised then changed = true end
    if remaining < cost then exhausted = true end
    if room < cost + reserved and not record then
      verdict = CROWDED
      if itsWait > wait then wait = itsWait end
    end
    numbers[filled + 1], numbers[filled + 2], filled = remaining, reset, filled + 2
  end

  local offence, new = 0, 0
  if banSize > 0 and not record and (wait > 0 or not alone) then
    -- A ban starts only once nothing is charged.
    local banValue, banExpiry, banWait, itsOffence, isNew = judgeBan(key, value, at, shadow, charging and 0 or wait)
    if banWait then verdict, value, expiry, wait, offence, new = BANNED, banValue, banExpiry, banWait, itsOffence, isNew end
  end
  if verdict ~= ADMITTED and charging then
    filled = mark
    if shadow == 1 then return run(k, begin, false, refused) end
    return true
  end
  if verdict == CROWDED and wait > 0 then verdict = LIMITED end

  -- Storing a refused key again gives it back an expiry that it may have lost.
  values[k], expiries[k] = (changed or verdict >= LIMITED) and expiry > now and value, expiry
  filled = filled + 1
  numbers[filled] = 0
  local telling = refused or watched == 1 or exhausted and shadow == 0
  if telling or verdict ~= ADMITTED then
    local state = telling and #value <= 32768 and value or ''
    local detail = pack('<BBIdBH', verdict, new, offence, wait, telling and 1 or 0, #state) .. state
    details = details or {}
    details[#details + 1], numbers[filled], detailsSize = detail, detailsSize + 1, detailsSize + #detail
  end
  return verdict ~= ADMITTED and shadow == 0, ends == 1, at + banSize
end

local first = 1
while first <= checks do
  local k, at, mark, refuses, ends = first - 1, start, filled, false, false
  repeat
    k = k + 1
    refuses, ends, at = run(k, at, true, false)
  until refuses or ends
  if refuses then
    k, at, filled = first - 1, start, mark
    repeat
      k = k + 1
      refuses, ends, at = run(k, at, false, true)
    until ends
  end
  for i = first, k do
    if values[i] then changedBy[KEYS[i]] = i end
  end
  first, start = k + 1, at
end

local span, millis
for key, k in pairs(changedBy) do
  if expiries[k] - now ~= span then
    span = expiries[k] - now
    -- Redis counts from when the script began, a little before it read the time.
    millis = string.format('%d', math.ceil(span / 1000) + 2 + spareMillis)
  end
  call('SET', key, values[k], 'PX', millis)
end

local reply = ''
for from = 1, filled, CHUNK do
  local to = from + CHUNK - 1 < filled and from + CHUNK - 1 or filled
  reply = reply .. pack('<' .. string.rep('d', to - from + 1), unpack(numbers, from, to))
end
return details and reply .. table.concat(details) or reply
