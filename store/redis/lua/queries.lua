-- Decides the queries that remain, by the same rules as store/memory.

local CHARGE, RECORD, LOOK = 0, 2, 3
local ADMITTED, CROWDED, LIMITED, BANNED = 0, 1, 2, 3
local CHECK, LIMIT, LIMIT_SIZE = '<BBBBIdII', '<dBIId', 25
local request, filled, detailsSize = ARGV[2], 1, 0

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

-- Runs check k, whose bytes begin at request[at], and leaves the key's new
-- value in staged[k]. It charges on trust; if that trust was misplaced, it is
-- run again. Returns whether it refuses the query, whether it ends the query,
-- and where the next check begins.
local staged = {}
local function run(k, begin, trusting, refused)
  local mode, shadow, watched, ends, cost, reserved, limits, banSize, at = read(CHECK, request, begin)
  local key, record, mark = KEYS[k], mode == RECORD, filled
  local value, expiry = values[changedBy[key] or k] or '', now
  local charging = record or trusting and mode == CHARGE
  local verdict, wait, changed, exhausted, alone = ADMITTED, 0, charging, false, false
  for _ = 1, limits do
    local id, kind, count, burst, window
    id, kind, count, burst, window, at = read(LIMIT, request, at)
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
    local banValue, banExpiry, banWait, itsOffence, isNew = judgeBan(key, value, at, shadow, wait, wait > 0 and not charging and mode ~= LOOK)
    if banWait then verdict, value, expiry, wait, offence, new = BANNED, banValue, banExpiry, banWait, itsOffence, isNew end
  end
  if verdict ~= ADMITTED and charging then
    filled = mark
    if shadow == 1 then return run(k, begin, false, refused) end
    return true
  end
  if verdict == CROWDED and wait > 0 then verdict = LIMITED end

  -- Storing a refused key again gives it back an expiry that it may have lost.
  staged[k], expiries[k] = mode ~= LOOK and (changed or verdict >= LIMITED) and expiry > now and value, expiry
  filled = filled + 1
  numbers[filled] = 0
  local telling = refused or watched == 1 or exhausted and shadow == 0
  if telling or verdict ~= ADMITTED then
    if mode == LOOK then value = values[changedBy[key] or k] or '' end
    local state = telling and #value <= 32768 and value or ''
    local detail = pack('<BBIdBH', verdict, new, offence, wait, telling and 1 or 0, #state) .. state
    details = details or {}
    details[#details + 1], numbers[filled], detailsSize = detail, detailsSize + 1, detailsSize + #detail
  end
  return verdict ~= ADMITTED and shadow == 0, ends == 1, at + banSize
end

-- Settles the query that begins with check first, and returns its last check
-- and where the next query begins.
local function settle(first, start)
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
    if staged[i] then values[i], changedBy[KEYS[i]] = staged[i], i end
  end
  return k, at
end

local k, at = 0, 1
while k < checks do
  k = k + 1
  if numbers[filled + 1] then -- answered as a plain check
    local _, _, _, _, _, _, _, banSize, limitAt = read(CHECK, request, at)
    at, filled = limitAt + LIMIT_SIZE + banSize, filled + 3
  else
    k, at = settle(k, at)
  end
end
