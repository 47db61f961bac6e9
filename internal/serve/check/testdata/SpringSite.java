import java.net.URI;
import java.time.Duration;
import java.util.concurrent.Callable;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;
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

        @AccessLimit("odd")
        @GetMapping("/odd")
        public String odd() { return "application"; }
    }

    @RestController
    @AccessLimit(value = "login", report = true)
    public static class Accounts {
        @GetMapping("/login")
        public ResponseEntity<String> login() { return ResponseEntity.status(401).build(); }
    }

    public static void main(String[] args) throws Exception {
        Weir weir = new Weir(URI.create("http://" + System.getenv("WEIR")), Duration.ofSeconds(60), Weir.WhenAway.SERVE);
        var spring = new StaticWebApplicationContext();
        spring.registerSingleton("pages", Pages.class);
        spring.registerSingleton("accounts", Accounts.class);
        spring.getBeanFactory().registerSingleton("limit", new MappedInterceptor(null, new AccessLimitInterceptor(weir)));
        spring.registerSingleton("mapping", RequestMappingHandlerMapping.class);
        spring.registerSingleton("adapter", RequestMappingHandlerAdapter.class);

        var tomcat = new Tomcat();
        tomcat.setPort(Integer.parseInt(args[0]));
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "spring", new DispatcherServlet(spring)).setAsyncSupported(true);
        context.addServletMappingDecoded("/", "spring");
        tomcat.start();
        tomcat.getServer().await();
    }
}
