-- For wrk: post the lines of a file in turn. With a mean pause in milliseconds, each connection
-- waits a random time before each request, so that requests arrive as visitors' do.
local requests, sent, pause = {}, 0, 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", "/recommend", nil, body)
  end
  pause = tonumber(args[2])
  if pause == 0 then delay = nil end
end

function delay()
  return math.floor(0.5 - pause * math.log(1 - math.random()))
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "errors": %d, "p50": %f, "p90": %f, "p99": %f}',
    1e6 * summary.requests / summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1000, latency:percentile(90) / 1000, latency:percentile(99) / 1000))
end
