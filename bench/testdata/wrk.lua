local requests, turn = {}, 0

function init()
    local headers, body = {}, nil
    {{- if .Browser}}
    headers = {
        ["User-Agent"] = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
        ["Accept"] = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8",
        ["Accept-Encoding"] = "gzip, deflate, br, zstd",
        ["Accept-Language"] = "en-GB,en-US;q=0.9,en;q=0.8",
        ["Connection"] = "keep-alive",
        ["Cookie"] = "session=" .. ("s"):rep(160) .. "; consent=" .. ("c"):rep(120) .. "; theme=dark",
        ["Referer"] = "https://shop.example/catalogue/shoes?page=2",
        ["sec-ch-ua"] = '"Chromium";v="140", "Not=A?Brand";v="24"',
        ["sec-ch-ua-mobile"] = "?0",
        ["sec-ch-ua-platform"] = '"Linux"',
        ["Sec-Fetch-Dest"] = "document",
        ["Sec-Fetch-Mode"] = "navigate",
        ["Sec-Fetch-Site"] = "same-origin",
        ["Upgrade-Insecure-Requests"] = "1",
    }
    {{- end}}
    {{- if .Challenging}}
    headers["Accept"] = "text/html"
    {{- end}}
    {{- if .Post}}
    headers["Content-Type"], body = "application/octet-stream", ("x"):rep(2048)
    {{- end}}
    {{- if .Closing}}
    headers["Connection"] = "close"
    {{- end}}
    for i = 0, {{.Clients}} - 1 do
        headers["X-Forwarded-For"] = ("198.18.%d.%d"):format(i / 256, i % 256)
        requests[i] = wrk.format(body and "POST" or "GET", wrk.path, headers, body)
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
