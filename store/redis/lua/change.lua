-- Tells other instances of a change to the bans, after placing any manual ban.
--
-- KEYS: the manual bans, the stream of changes.
-- ARGV: the change's text; the time, or '' for Redis's; optionally a network
-- to ban and for how many microseconds. Returns the time.

local manual, changes = KEYS[1], KEYS[2]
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

if ARGV[3] then
  write('ZADD', manual, whole(now + ARGV[4]), ARGV[3])
  redis.call('ZREMRANGEBYSCORE', manual, '-inf', whole(now))
  local last = redis.call('ZRANGE', manual, '-1', '-1', 'WITHSCORES')[2]
  if last then
    redis.call('PEXPIRE', manual, whole(math.min(last - now, 2 ^ 50) / 1000 + spareMillis))
  end
end
write('XADD', changes, 'MAXLEN', '~', '1000', '*', 'change', ARGV[1])
redis.call('PEXPIRE', changes, '86400000')
return whole(now)
