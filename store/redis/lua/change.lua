-- Tells other instances of a change to the bans, after storing any rulings on
-- manual bans. manual.go explains them.
--
-- KEYS: the manual bans, the times of the rulings, the stream of changes.
-- ARGV: the change's text; the time, or '' for Redis's; then three for each
-- ruling. A new one is a network, '' and the ban's length. One that Redis lost
-- is a network, when it was made and the ban's end. The third is 0 for a lift.
-- Returns the time.

local manual, rulings, changes = KEYS[1], KEYS[2], KEYS[3]
local DAY_MILLIS = 86400e3
local now, spareMillis = tonumber(ARGV[2]), 3600e3 -- a test's clock stands still while Redis's runs
if not now then
  local time = redis.call('TIME')
  now, spareMillis = time[1] * 1e6 + time[2], 2
end

local function whole(number) return string.format('%.0f', number) end

-- Runs a write, replacing any foreign value that is in its way.
local function write(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == 'table' and reply.err then
    if string.find(reply.err, 'WRONGTYPE') then redis.call('DEL', key) end
    redis.call(command, key, ...)
  end
end

-- A script that begins by removing may go on to add, even if Redis is full.
write('ZREMRANGEBYSCORE', manual, '-inf', whole(now))
write('ZREMRANGEBYSCORE', rulings, '-inf', whole(now - 2 * DAY_MILLIS * 1000))

for i = 3, #ARGV, 3 do
  local network, at, ends = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
  local held = tonumber(redis.call('ZSCORE', rulings, network)) or 0
  if not at then at, ends = math.max(now, held + 1), now + ends end
  if at > held or at == held and ends > now and not redis.call('ZSCORE', manual, network) then
    redis.call('ZADD', rulings, whole(at), network)
    if ends > now then redis.call('ZADD', manual, whole(ends), network) else redis.call('ZREM', manual, network) end
  end
end
if ARGV[3] then
  local last = redis.call('ZRANGE', manual, '-1', '-1', 'WITHSCORES')[2]
  if last then
    redis.call('PEXPIRE', manual, whole(math.min(last - now, 2 ^ 50) / 1000 + spareMillis))
  end
  redis.call('PEXPIRE', rulings, whole(2 * DAY_MILLIS))
end
write('XADD', changes, 'MAXLEN', '~', '1000', '*', 'change', ARGV[1])
redis.call('PEXPIRE', changes, whole(DAY_MILLIS))
return whole(now)
