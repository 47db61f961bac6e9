-- The token bucket. It also returns whether it raised the stored rate.

local function countBucket(_, id, _, count, window, burst, cost, change, expires, slack, rate)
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
  local function debtOver(divisor, time)
    if expires <= time then return 0, 0 end
    local quotient, rest = mulAddDiv(expires - time - 1, rate, rate - slack + divisor - 1, divisor)
    return quotient, divisor - 1 - rest
  end
  local function changeRate(time)
    local span, added = debtOver(count, time)
    expires, slack, rate = time + span, added, count
  end
  local function waitFor(misfit)
    return expires - mulAddDiv(window, burst - misfit, slack, rate) - now
  end

  if not expires or slack >= rate or (expires - now - DAY) * rate > 2 ^ 32 * window then
    expires, slack, rate = now, 0, count
  end
  local raised = count > rate
  if raised then changeRate(now) end
  local level = debtOver(window, now)
  local room, at = burst - level, now
  local wait, after = room < cost and waitFor(cost) or 0, room

  if change == true then
    change = room >= cost and cost or 0
  elseif change then
    if (change < 0 or capped) and moment + mulAddDiv(window, burst, count - 1, count) <= now then change = 0 end
    if change > 0 then
      if moment > now then at, level = moment, debtOver(window, moment) end
      local most = math.max(burst, math.min(MAX_USED, math.floor(3660 * DAY / window) * count))
      change = math.max(0, math.min(change, most - level, capped and room or change))
    end
  end
  if change and change > 0 then
    if expires <= at or rate ~= count and level + change <= burst then changeRate(at) end
    local span, rest = mulAddDiv(window, change, 0, rate)
    expires, slack = expires + span, slack - rest
    if slack < 0 then expires, slack = expires + 1, slack + rate end
    after = at == now and room - change or burst - debtOver(window, now)
  elseif change and change < 0 then
    change = math.max(change, -level, -MAX_USED)
    local span, rest = mulAddDiv(window, -change, slack, rate)
    expires, slack, after = expires - span, rest, room - change
  end
  if after == burst then return '', now, room, wait, 0, burst, 0 end
  return pack(HEAD, id, expires, slack, rate, 0), expires, room, wait, 0,
    after > -MAX_USED and after or -MAX_USED, waitFor(after > 0 and after + 1 or 1), raised
end
