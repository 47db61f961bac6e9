import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.lang.System.Logger.Level;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * A client for weir's check listener, for Java 17 or later. Make one and share it among threads.
 *
 * <pre>{@code
 * Weir.Decision decision = weir.check(new Weir.Question().rule("sms").key(phone));
 * }</pre>
 */
public final class Weir {
    /** What to decide while weir is down or slow. */
    public enum WhenAway { SERVE, REFUSE }

    /** weir's answer. Send the headers in any case, and the status and body if it is a refusal. It is degraded if weir or its Redis was away. */
    public record Decision(boolean allowed, int status, String rule, long remaining, Duration retryAfter,
                           Map<String, String> headers, String body, boolean degraded) {}

    /** The fields of POST /v1/check. Set those that the rules need; a null is left out. */
    public static final class Question {
        private final Map<String, String> fields = new LinkedHashMap<>();
        private final Map<String, String> values = new LinkedHashMap<>();
        private final Map<String, List<String>> headers = new LinkedHashMap<>();
        private final List<String> rules = new ArrayList<>();

        public Question ip(String address) { return set(fields, "ip", address); }
        public Question method(String method) { return set(fields, "method", method); }
        public Question host(String host) { return set(fields, "host", host); }
        /** Sets the path and the query, as the client sent them. */
        public Question path(String target) { return set(fields, "path", target); }
        public Question key(String key) { return set(fields, "key", key); }
        public Question value(String name, String value) { return set(values, name, value); }

        public Question cost(long cost) {
            fields.put("cost", Long.toString(cost));
            return this;
        }

        /** Names a rule to apply. With several, all are charged or none. */
        public Question rule(String name) {
            rules.add(quote(name));
            return this;
        }

        /** Adds one line of a header. */
        public Question header(String name, String value) {
            if (value != null) headers.computeIfAbsent(name, absent -> new ArrayList<>()).add(quote(value));
            return this;
        }

        private Question set(Map<String, String> members, String name, String text) {
            if (text != null) members.put(name, quote(text));
            return this;
        }

        private Map<String, String> members() {
            var members = new LinkedHashMap<>(fields);
            var lines = new LinkedHashMap<String, String>();
            headers.forEach((name, list) -> lines.put(name, array(list)));
            members.put("headers", object(lines));
            members.put("values", object(values));
            if (!rules.isEmpty()) members.put("rules", array(rules));
            return members;
        }
    }

    /** weir's limit on a question, less room for the status of a report. */
    private static final int MAX_QUESTION_BYTES = 65536 - 32;
    private static final System.Logger LOG = System.getLogger("weir");

    private final URI listener;
    private final Duration timeout;
    private final WhenAway whenAway;
    private final HttpClient http;

    /** Asks 127.0.0.1:8081, and serves the request if there is no answer within a second. */
    public Weir() {
        this(URI.create("http://127.0.0.1:8081"), Duration.ofSeconds(1), WhenAway.SERVE);
    }

    public Weir(URI listener, Duration timeout, WhenAway whenAway) {
        this.listener = listener;
        this.timeout = timeout;
        this.whenAway = whenAway;
        this.http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1)
            .proxy(HttpClient.Builder.NO_PROXY).connectTimeout(timeout).build();
    }

    /**
     * Charges the request and returns the decision.
     *
     * @throws IllegalArgumentException if weir rejects the question or this caller
     */
    public Decision check(Question question) {
        byte[] json = object(question.members()).getBytes(UTF_8);
        if (json.length > MAX_QUESTION_BYTES) {
            // Serving it would let a client escape its limit by padding a header.
            return ownRefusal(413, Duration.ZERO, "The request is too large.\n");
        }
        return post("/v1/check", json).flatMap(this::read).orElseGet(() -> whenAway == WhenAway.SERVE
            ? new Decision(true, 200, "", -1, Duration.ZERO, Map.of(), "", true)
            : ownRefusal(503, Duration.ofSeconds(1), "The limit cannot be checked right now. Try again shortly.\n"));
    }

    /**
     * Tells rules with count.status how the request of an earlier question was answered.
     * A report that weir does not take is logged, since the response must go out all the same.
     */
    public void report(Question question, int status) {
        Map<String, String> members = question.members();
        members.put("status", Integer.toString(status));
        try {
            post("/v1/report", object(members).getBytes(UTF_8));
        } catch (IllegalArgumentException e) {
            LOG.log(Level.WARNING, "weir at {0} took no report: {1}", listener, e.getMessage());
        }
    }

    private static Decision ownRefusal(int status, Duration wait, String body) {
        var headers = new LinkedHashMap<>(Map.of("Content-Type", "text/plain; charset=utf-8", "Cache-Control", "no-store"));
        if (!wait.isZero()) headers.put("Retry-After", Long.toString(wait.toSeconds()));
        return new Decision(false, status, "", -1, wait, Collections.unmodifiableMap(headers), body, status == 503);
    }

    /** Returns the body of weir's answer, or nothing if weir is away. */
    private Optional<String> post(String path, byte[] json) {
        var request = HttpRequest.newBuilder(listener.resolve(path)).header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofByteArray(json)).build();
        // A request's own timeout would not cover the answer's body.
        var pending = http.sendAsync(request, HttpResponse.BodyHandlers.ofString(UTF_8));
        try {
            HttpResponse<String> response = pending.get(timeout.toNanos(), TimeUnit.NANOSECONDS);
            return switch (response.statusCode() / 100) {
                case 2 -> Optional.of(response.body());
                case 4 -> throw new IllegalArgumentException(
                    "weir answered " + response.statusCode() + ": " + response.body().strip());
                default -> away("status " + response.statusCode());
            };
        } catch (ExecutionException | TimeoutException e) {
            return away(e.toString());
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return away(e.toString());
        } finally {
            pending.cancel(true);
        }
    }

    private <T> Optional<T> away(String cause) {
        LOG.log(Level.WARNING, "weir at {0} is away: {1}", listener, cause);
        return Optional.empty();
    }

    private Optional<Decision> read(String json) {
        try {
            Map<String, String> answer = members(json.strip());
            Map<String, String> headers = members(answer.get("headers"));
            headers.replaceAll((name, value) -> unquote(value));
            return Optional.of(new Decision(
                answer.get("allowed").equals("true"), Integer.parseInt(answer.get("status")), unquote(answer.get("rule")),
                Long.parseLong(answer.get("remaining")), Duration.ofSeconds(Long.parseLong(answer.get("retry_after"))),
                Collections.unmodifiableMap(headers), unquote(answer.get("body")), "true".equals(answer.get("degraded"))));
        } catch (RuntimeException e) {
            return away("its answer is not a decision");
        }
    }

    // The JDK has no JSON. Below, an object is a map from names to values that are JSON already.

    private static String object(Map<String, String> members) {
        return members.entrySet().stream().map(m -> quote(m.getKey()) + ":" + m.getValue()).collect(joining(",", "{", "}"));
    }

    private static String array(List<String> items) {
        return "[" + String.join(",", items) + "]";
    }

    private static String quote(String text) {
        var json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            if (c < ' ') json.append(String.format("\\u%04x", (int) c));
            else if (c == '"' || c == '\\') json.append('\\').append(c);
            else json.append(c);
        }
        return json.append('"').toString();
    }

    private static Map<String, String> members(String object) {
        var members = new LinkedHashMap<String, String>();
        String name = null;
        boolean inString = false;
        for (int i = 1, start = 1, depth = 0; i < object.length(); i++) {
            char c = object.charAt(i);
            if (inString && c == '\\') {
                i++;
            } else if (inString || c == '"') {
                inString ^= c == '"';
            } else if (depth == 0 && (c == ':' || c == ',' || c == '}')) {
                String part = object.substring(start, i).strip();
                if (c == ':') name = unquote(part);
                else if (name != null) members.put(name, part);
                start = i + 1;
            } else if (c == '{' || c == '[') {
                depth++;
            } else if (c == '}' || c == ']') {
                depth--;
            }
        }
        return members;
    }

    private static String unquote(String json) {
        var text = new StringBuilder();
        for (int i = 1; i < json.length() - 1; i++) {
            if (json.charAt(i) != '\\') {
                text.append(json.charAt(i));
            } else if (json.charAt(++i) == 'u') {
                text.append((char) Integer.parseInt(json, i + 1, i + 5, 16));
                i += 4;
            } else {
                text.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(json.charAt(i))));
            }
        }
        return text.toString();
    }
}
