import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.Principal;
import java.util.Collections;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.HandlerInterceptor;
import org.springframework.web.servlet.ModelAndView;

/** Asks weir before each handler that has an {@link AccessLimit}. The signed-in user is "value:user". */
public final class AccessLimitInterceptor implements HandlerInterceptor {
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
            request.setAttribute(attribute(limit), question);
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
        AccessLimit limit = limitOf(handler);
        if (limit != null && limit.report() && request.getAttribute(attribute(limit)) instanceof Weir.Question question) {
            request.setAttribute(attribute(limit), "reported");
            weir.report(question, failure == null ? response.getStatus() : 500);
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
