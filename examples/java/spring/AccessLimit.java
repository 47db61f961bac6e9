import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Puts a controller, or one of its methods, under a rule of weir's. A method's own annotation wins. */
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.TYPE})
public @interface AccessLimit {
    /** The rule's name in the rules file. */
    String value();

    /** Whether to tell weir each response's status, which a rule with count.status needs. */
    boolean report() default false;
}
