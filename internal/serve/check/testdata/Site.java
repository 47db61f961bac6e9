import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URLDecoder;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** The same site as index.php. */
public final class Site {
    private static final Weir WEIR = client("WEIR", 60, false);

    public static void main(String[] args) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        server.createContext("/", exchange -> {
            try {
                serve(exchange);
            } catch (IllegalArgumentException e) {
                send(exchange, 500, e.getMessage());
            }
        });
        server.start();
    }

    private static Weir client(String variable, int seconds, boolean required) {
        return new Weir(URI.create("http://" + System.getenv(variable)), Duration.ofSeconds(seconds),
            required ? Weir.WhenAway.REFUSE : Weir.WhenAway.SERVE);
    }

    private static void serve(HttpExchange exchange) throws IOException {
        Map<String, String> query = new HashMap<>();
        for (String pair : String.valueOf(exchange.getRequestURI().getRawQuery()).split("&")) {
            String[] parts = (pair + "=").split("=", -1);
            query.put(parts[0], URLDecoder.decode(parts[1], UTF_8));
        }
        Weir weir = query.containsKey("weir")
            ? client("WEIR_" + query.get("weir").toUpperCase(), 1, query.containsKey("required"))
            : WEIR;
        Weir.Question question = new Weir.Question()
            .ip(exchange.getRemoteAddress().getAddress().getHostAddress())
            .method(exchange.getRequestMethod())
            .host(exchange.getRequestHeaders().getFirst("Host"))
            .path(exchange.getRequestURI().toString());
        exchange.getRequestHeaders().forEach((name, lines) -> lines.forEach(line -> question.header(name, line)));
        if (query.containsKey("rule")) {
            question.rule(query.get("rule")).key(query.get("key")).value("user", "7").cost(2);
        }
        Weir.Decision decision = weir.check(question);
        decision.headers().forEach(exchange.getResponseHeaders()::add);
        if (!decision.allowed()) {
            send(exchange, decision.status(), decision.body());
        } else if (query.containsKey("fail")) {
            weir.report(question, 401);
            send(exchange, 401, "application");
        } else {
            send(exchange, 200, "application");
        }
    }

    private static void send(HttpExchange exchange, int status, String text) throws IOException {
        try (exchange) {
            byte[] body = exchange.getRequestMethod().equals("HEAD") ? new byte[0] : text.getBytes(UTF_8);
            exchange.sendResponseHeaders(status, body.length == 0 ? -1 : body.length);
            exchange.getResponseBody().write(body);
        }
    }
}
