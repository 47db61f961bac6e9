import jakarta.servlet.http.HttpServletResponse;
import java.net.URI;
import java.time.Duration;
import java.util.concurrent.Callable;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.util.descriptor.web.FilterDef;
import org.apache.tomcat.util.descriptor.web.FilterMap;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.support.StaticWebApplicationContext;
import org.springframework.web.servlet.DispatcherServlet;
import org.springframework.web.servlet.handler.MappedInterceptor;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerMapping;

/** Spring MVC on Tomcat, behind the interceptor. */
public final class SpringSite {
    @RestController
    public static class Pages {
        @GetMapping("/")
        public String free() { return "application"; }

        @AccessLimit("crawlers")
        @GetMapping("/crawl")
        public Callable<String> later() { return () -> "application"; }

        @AccessLimit(value = "odd", report = true) // a rule that counts no status
        @GetMapping("/odd")
        public String odd() { return "application"; }
    }

    @RestController
    @AccessLimit(value = "login", report = true)
    public static class Accounts {
        @GetMapping("/login")
        public ResponseEntity<String> login() { return ResponseEntity.status(401).build(); }

        /** Answers in full, and never returns. */
        @GetMapping("/login/linger")
        public void linger(HttpServletResponse response) throws Exception {
            response.setStatus(401);
            response.getOutputStream().close();
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    public static void main(String[] args) throws Exception {
        Weir weir = new Weir(URI.create("http://" + System.getenv("WEIR")), Duration.ofSeconds(60), Weir.WhenAway.SERVE);
        var spring = new StaticWebApplicationContext();
        spring.registerSingleton("pages", Pages.class);
        spring.registerSingleton("accounts", Accounts.class);
        var limits = new AccessLimitInterceptor(weir);
        spring.getBeanFactory().registerSingleton("limit", new MappedInterceptor(null, limits));
        spring.registerSingleton("mapping", RequestMappingHandlerMapping.class);
        spring.registerSingleton("adapter", RequestMappingHandlerAdapter.class);

        var tomcat = new Tomcat();
        tomcat.setPort(Integer.parseInt(args[0]));
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "spring", new DispatcherServlet(spring)).setAsyncSupported(true);
        context.addServletMappingDecoded("/", "spring");
        var filter = new FilterDef();
        filter.setFilterName("limits");
        filter.setFilter(limits);
        filter.setAsyncSupported("true");
        context.addFilterDef(filter);
        var everywhere = new FilterMap();
        everywhere.setFilterName("limits");
        everywhere.addURLPattern("/*");
        context.addFilterMap(everywhere);
        tomcat.start();
        tomcat.getServer().await();
    }
}
