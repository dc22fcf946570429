package svcmirror;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.netflix.eureka.server.EnableEurekaServer;
import org.springframework.context.annotation.Bean;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.crypto.password.NoOpPasswordEncoder;
import org.springframework.security.crypto.password.PasswordEncoder;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.util.matcher.RequestMatcher;

/** A stock Eureka server. One user must log in if `secured` is set. */
@EnableEurekaServer
@SpringBootApplication(proxyBeanMethods = false)
public class Server {
    /** These apps keep Spring Security's CSRF check, so that one server shows both setups. */
    private static final RequestMatcher CSRF_EXEMPT =
            request -> !request.getRequestURI().toUpperCase().contains("/APPS/CSRF");

    public static void main(String[] args) {
        SpringApplication.run(Server.class, args);
    }

    /** The default, bcrypt, costs every request a tenth of a second. */
    @Bean
    @SuppressWarnings("deprecation")
    PasswordEncoder passwordEncoder() {
        return NoOpPasswordEncoder.getInstance();
    }

    @Bean
    SecurityFilterChain security(HttpSecurity http, @Value("${secured:false}") boolean secured)
            throws Exception {
        if (!secured) {
            return http.securityMatcher(request -> false).build();
        }
        return http.authorizeHttpRequests(requests -> requests.anyRequest().authenticated())
                .httpBasic(Customizer.withDefaults())
                .csrf(csrf -> csrf.ignoringRequestMatchers(CSRF_EXEMPT))
                .build();
    }
}
