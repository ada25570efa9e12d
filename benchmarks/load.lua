-- For wrk: send the requests in a file in turn, one "METHOD path body" a line, and count the answers that hold a text.
local requests, turn, threads = {}, 0, {}
right = 0

function setup(thread) threads[#threads + 1] = thread end

function init(arguments)
  for line in io.lines(arguments[1]) do
    local method, path, body = line:match("^(%S+) (%S+) ?(.*)$")
    local headers = body ~= "" and { ["Content-Type"] = "application/json" } or {}
    requests[#requests + 1] = wrk.format(method, path, headers, body ~= "" and body or nil)
  end
  expected = arguments[2]
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function response(status, _, body)
  if status == 200 and body:find(expected, 1, true) then right = right + 1 end
end

function done(summary, latency)
  local right = threads[1]:get("right")
  local failed = summary.requests - right + summary.errors.timeout + summary.errors.read
  print(right / summary.duration * 1e6, latency:percentile(50) / 1000, latency:percentile(99) / 1000, failed)
end
