local requests, turn = {}, 0

function init()
    for i = 0, {{.Clients}} - 1 do
        local client = ("198.18.%d.%d"):format(i / 256, i % 256)
        requests[i] = wrk.format("GET", "/items/42", { ["X-Forwarded-For"] = client })
    end
end

function request()
    turn = (turn + 1) % {{.Clients}}
    return requests[turn]
end

function done(summary, latency)
    local e = summary.errors
    print("summary:", summary.requests, e.status, e.connect + e.read + e.write + e.timeout, summary.duration, latency:percentile(99))
end
