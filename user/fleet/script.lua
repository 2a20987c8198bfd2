-- The fleet's state in Redis. Each call is atomic, and takes all its times from the server's clock.
--
-- ARGV: the prefix of the keys, the prefix of the channels, and a request in JSON. The keys:
--   state    hash: `fleet`; `m:ID`, a member's leases; `p:CIRCUIT`, the sums of all leases on it
--   seen     sorted set: each member's last beat
--   reports  hash by member: what `status --fleet` shows
--   ballots  hash by member: the fields of `tally` that it counts in
--   tally    hash: `CIRCUIT ADDRESS`, the members that find it sick; `CIRCUIT `, those that vote
--   orders   hash by circuit, or `*`: an operator's last trip, bypass or reset
-- A beat reads and writes one member and the sums, so its cost does not grow with the fleet.

local WHOLE = 1e9 -- shares are whole numbers, so that their sums never drift
local SLACK = 0.03 * WHOLE -- lets a share grow before a small loss elsewhere is confirmed
local IDLE_PART = 0.02 -- of the rate, split evenly however busy the others are
local LEASE_MS = 3000 -- a silent member whose connection has closed is dead
local PATIENCE_MS = 20000 -- any other may be cut off or frozen, and still using its share
local OUTAGE_MS = 1500 -- if all are silent for this long, the fault was the server's
local SWEEP_MS = 250
local SWEEP_SIZE = 200
local KEEP_MS = 86400000

local call, encode, decode = redis.call, cjson.encode, cjson.decode
local min, max = math.min, math.max
local prefix, channels, request = ARGV[1], ARGV[2], decode(ARGV[3])
local STATE, SEEN, REPORTS = prefix .. 'state', prefix .. 'seen', prefix .. 'reports'
local BALLOTS, TALLY, ORDERS = prefix .. 'ballots', prefix .. 'tally', prefix .. 'orders'
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local fleet, pools, wake

local function read(key, field)
  local text = call('HGET', key, field)
  return text and decode(text)
end

local function each_field(key, visit)
  local flat = call('HGETALL', key)
  for i = 1, #flat, 2 do visit(flat[i], flat[i + 1]) end
end

-- ---- Shares ----

local function pool_of(name)
  pools[name] = pools[name] or read(STATE, 'p:' .. name) or
    {hosts = 0, booked = 0, demand = 0, brought = 0, rates = {}}
  return pools[name]
end

-- A lease is {fleet-rate as text, demand in thousandths of a call a second, share, observing}.
-- A rate that is only being tried must not cut other hosts' calls.
local function book(pool, lease, sign)
  local hosts_at_rate = (pool.rates[lease[1]] or 0) + (lease[4] and 0 or sign)
  pool.rates[lease[1]] = hosts_at_rate > 0 and hosts_at_rate or nil
  pool.hosts = pool.hosts + sign
  pool.demand = pool.demand + sign * lease[2]
  pool.booked = pool.booked + sign * lease[3]
end

local function release(leases)
  for name, lease in pairs(leases) do book(pool_of(name), lease, -1) end
end

-- Members that were here before an outage, have not come back yet, and so still use their shares.
local function absent()
  return now - fleet.born < PATIENCE_MS and max(0, fleet.expected - fleet.returned) or 0
end

-- What a member gives up stays booked until its next beat confirms it: the answer may get lost.
local function grant(pool, lease)
  local demand, held = lease[2], lease[3]
  local lowest, highest = math.huge, 0
  for text in pairs(next(pool.rates) and pool.rates or {[lease[1]] = 1}) do
    lowest, highest = min(lowest, tonumber(text)), max(highest, tonumber(text))
  end
  local room = absent() > 0 and pool.brought > 0 and min(pool.brought, WHOLE) or WHOLE
  -- Half of what nobody asks for is split evenly too, as room for those who wake up.
  local even = pool.demand > 0 and max(IDLE_PART, (1 - pool.demand / 1000 / lowest) / 2) or 1
  local due = room * (even / pool.hosts + (1 - even) * demand / max(pool.demand, 1))
  local free = room + SLACK - pool.booked
  local share = math.ceil(min(due, max(held + max(free, 0), room * IDLE_PART / pool.hosts)))

  lease[3] = max(held, share)
  pool.booked = pool.booked + lease[3] - held
  return {min(share, WHOLE), lowest, highest}
end

-- ---- Votes and orders ----

-- `ballot` maps each field to the count at which the others should hear of it at once.
local function vote(id, ballot)
  local old, changed = read(BALLOTS, id) or {}, false
  for field in pairs(old) do
    if not ballot[field] then
      if call('HINCRBY', TALLY, field, -1) <= 0 then call('HDEL', TALLY, field) end
      changed = true
    end
  end
  for field, quorum in pairs(ballot) do
    if not old[field] then
      wake = call('HINCRBY', TALLY, field, 1) == quorum or wake
      changed = true
    end
  end
  if changed then
    call('HSET', BALLOTS, id, encode(ballot))
    fleet.changes = fleet.changes + 1
  end
end

local function add_news(answer)
  answer.tally, answer.orders = {}, {}
  each_field(TALLY, function(field, count) answer.tally[field] = tonumber(count) end)
  each_field(ORDERS, function(name, text)
    -- One that cannot be read is left out, and the next for its circuit replaces it.
    pcall(function()
      local order = decode(text)
      order.age_ms, order.at = max(0, now - order.at), nil
      answer.orders[name] = order
    end)
  end)
end

local function take_order(name, order)
  if name == '*' then call('DEL', ORDERS) end
  order.at = now
  call('HSET', ORDERS, name, encode(order))
  fleet.changes, wake = fleet.changes + 1, true
end

-- ---- Members ----

local function remove(id)
  local leases = read(STATE, 'm:' .. id)
  if leases then
    release(leases)
    fleet.hosts = fleet.hosts - 1
  end
  vote(id, {})
  call('HDEL', STATE, 'm:' .. id)
  call('HDEL', BALLOTS, id)
  call('HDEL', REPORTS, id)
  call('ZREM', SEEN, id)
end

-- Each member listens on a channel of its own, which shows whether its connection is open.
local function sweep()
  local silent = call('ZREVRANGEBYSCORE', SEEN, now - LEASE_MS, '-inf', 'WITHSCORES',
    'LIMIT', 0, SWEEP_SIZE)
  for i = 1, #silent, 2 do
    if now - silent[i + 1] > PATIENCE_MS or
        call('PUBSUB', 'NUMSUB', channels .. silent[i])[2] == 0 then
      remove(silent[i])
    end
  end
  for _, key in ipairs({STATE, SEEN, REPORTS, BALLOTS, TALLY, ORDERS}) do
    call('PEXPIRE', key, KEEP_MS)
  end
  fleet.swept = now
end

local function admit()
  fleet.hosts = fleet.hosts + 1
  if request.hosts > 0 and request.epoch ~= fleet.epoch then
    fleet.expected, fleet.returned = max(fleet.expected, request.hosts), fleet.returned + 1
  end
  for name, lease in pairs(request.leases) do
    pool_of(name).brought = pool_of(name).brought + lease[3]
  end
end

local function beat()
  local id, answer = request.id, {shares = {}}
  local old = read(STATE, 'm:' .. id)
  call('ZADD', SEEN, now, id)
  if old then release(old) else admit() end
  if request.report then
    call('HSET', REPORTS, id, request.report)
    vote(id, request.ballot)
  end
  if request.order then take_order(request.circuit, request.order) end
  if math.abs(now - fleet.swept) >= SWEEP_MS then sweep() end
  for name, lease in pairs(request.leases) do
    book(pool_of(name), lease, 1)
    answer.shares[name] = grant(pools[name], lease)
  end
  call('HSET', STATE, 'm:' .. id, encode(request.leases))

  answer.hosts, answer.absent = fleet.hosts, absent()
  answer.wants_report = not old and not request.report
  answer.epoch, answer.changes = fleet.epoch, fleet.changes
  if fleet.epoch ~= request.epoch or fleet.changes ~= request.changes then add_news(answer) end
  return answer
end

-- Members hold all that matters but the orders, and bring it back with their next beat.
local function start_afresh()
  call('DEL', STATE, SEEN, REPORTS, BALLOTS, TALLY)
  return {epoch = time[1] .. '.' .. time[2], born = now, swept = 0, changes = 0, hosts = 0,
    expected = 0, returned = 0}
end

local function update()
  fleet, pools = read(STATE, 'fleet'), {}
  if not fleet or math.abs(now - fleet.touched) > OUTAGE_MS then fleet = start_afresh() end
  local answer = request.op == 'leave' and (remove(request.id) or {}) or beat()
  for name, pool in pairs(pools) do
    if pool.hosts > 0 then
      call('HSET', STATE, 'p:' .. name, encode(pool))
    else
      call('HDEL', STATE, 'p:' .. name)
    end
  end
  fleet.touched = now
  call('HSET', STATE, 'fleet', encode(fleet))
  return answer
end

-- A page at a time, so that a large fleet's roster does not hold the server up.
local function roster()
  local page, members = call('HSCAN', REPORTS, request.cursor, 'COUNT', 50), {}
  for i = 1, #page[2], 2 do
    local id = page[2][i]
    members[id] = {report = page[2][i + 1], leases = read(STATE, 'm:' .. id) or {},
      silent_ms = max(0, now - (call('ZSCORE', SEEN, id) or now))}
  end
  return {cursor = page[1], members = members}
end

-- Keys that something else has overwritten are dropped. If the server is at fault (read-only, out
-- of memory), this write fails first, with the server's own words.
call('SET', prefix .. 'alive', now, 'PX', KEEP_MS)
local act = request.op == 'roster' and roster or update
local ok, answer = pcall(act)
if not ok then
  start_afresh()
  if call('TYPE', ORDERS).ok ~= 'hash' then call('DEL', ORDERS) end
  answer = act()
end
if wake then call('PUBLISH', channels .. 'all', '') end
return encode(answer)
