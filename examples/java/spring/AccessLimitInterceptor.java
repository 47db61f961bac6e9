import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.security.Principal;
import java.util.Collections;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.HandlerInterceptor;
import org.springframework.web.servlet.ModelAndView;

/**
 * Asks weir before each handler that has an {@link AccessLimit}. The signed-in user is "value:user".
 * Register it as a filter too, so that a failure is counted before the client learns of it.
 */
public final class AccessLimitInterceptor implements HandlerInterceptor, Filter {
    private static final String PENDING = "weir-pending";

    private final Weir weir;

    public AccessLimitInterceptor(Weir weir) {
        this.weir = weir;
    }

    @Override
    public boolean preHandle(HttpServletRequest request, HttpServletResponse response, Object handler) throws IOException {
        AccessLimit limit = limitOf(handler);
        // A forward or an asynchronous result brings the same request here again.
        if (limit == null || request.getAttribute(attribute(limit)) != null) return true;
        Weir.Question question = describe(request).rule(limit.value());
        Weir.Decision decision = weir.check(question);
        decision.headers().forEach(response::addHeader);
        if (decision.allowed()) {
            request.setAttribute(attribute(limit), true);
            if (limit.report()) request.setAttribute(PENDING, new Pending(question, ConcurrentHashMap.newKeySet()));
        } else {
            response.setStatus(decision.status());
            response.getOutputStream().write(decision.body().getBytes(StandardCharsets.UTF_8));
        }
        return decision.allowed();
    }

    @Override
    public void postHandle(HttpServletRequest request, HttpServletResponse response, Object handler, ModelAndView view) {}

    @Override
    public void afterCompletion(HttpServletRequest request, HttpServletResponse response, Object handler, Exception failure) {
        report(request, failure == null ? response.getStatus() : 500);
    }

    /** An interceptor hears of a response only once it is sent. A filter sees its status being set. */
    @Override
    public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain) throws IOException, ServletException {
        chain.doFilter(request, new HttpServletResponseWrapper((HttpServletResponse) response) {
            @Override public void setStatus(int status) { report(request, status); super.setStatus(status); }
            @Override public void sendError(int status) throws IOException { report(request, status); super.sendError(status); }
            @Override public void sendError(int status, String text) throws IOException { report(request, status); super.sendError(status, text); }
            @Override public void sendRedirect(String location) throws IOException { report(request, SC_FOUND); super.sendRedirect(location); }
            @Override public void flushBuffer() throws IOException { report(request, getStatus()); super.flushBuffer(); }
            @Override public PrintWriter getWriter() throws IOException { report(request, getStatus()); return super.getWriter(); }
            @Override public ServletOutputStream getOutputStream() throws IOException { report(request, getStatus()); return super.getOutputStream(); }
        });
    }

    /** A question whose answer is to be reported, and the statuses that have been. */
    private record Pending(Weir.Question question, Set<Integer> reported) {}

    private void report(ServletRequest request, int status) {
        if (request.getAttribute(PENDING) instanceof Pending pending && pending.reported().add(status)) {
            weir.report(pending.question(), status);
        }
    }

    private static AccessLimit limitOf(Object handler) {
        if (!(handler instanceof HandlerMethod method)) return null;
        AccessLimit own = method.getMethodAnnotation(AccessLimit.class);
        return own != null ? own : AnnotatedElementUtils.findMergedAnnotation(method.getBeanType(), AccessLimit.class);
    }

    private static String attribute(AccessLimit limit) {
        return "weir." + limit.value();
    }

    private static Weir.Question describe(HttpServletRequest request) {
        String query = request.getQueryString();
        Principal user = request.getUserPrincipal();
        Weir.Question question = new Weir.Question()
            .ip(request.getRemoteAddr())
            .method(request.getMethod())
            .host(request.getServerName())
            .path(request.getRequestURI() + (query == null ? "" : "?" + query))
            .value("user", user == null ? null : user.getName());
        for (String name : Collections.list(request.getHeaderNames())) {
            Collections.list(request.getHeaders(name)).forEach(line -> question.header(name, line));
        }
        return question;
    }
}
