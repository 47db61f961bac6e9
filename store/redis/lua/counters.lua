-- The algorithms, as internal/algorithm defines them.

local SLIDING, BUCKET, DAY = 0, 2, 86400e6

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
    if room < 0 then oldest = whenFreed(value, from, to, expires, 1 - room) end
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
  local counter = pack(HEAD, id, expires, used, newest, #tail) .. tail
  return counter, expires, room, wait, used < count and count - used or 0, (oldest or expires) - now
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
