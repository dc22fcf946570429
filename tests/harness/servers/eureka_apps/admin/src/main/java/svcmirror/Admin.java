package svcmirror;

import de.codecentric.boot.admin.server.config.EnableAdminServer;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.loadbalancer.LoadBalancerClient;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** A stock Spring Boot Admin on Consul or Eureka, which also tells whom its load balancer picks. */
@RestController
@EnableAdminServer
@SpringBootApplication(proxyBeanMethods = false)
public class Admin {
    private final LoadBalancerClient balancer;

    Admin(LoadBalancerClient balancer) {
        this.balancer = balancer;
    }

    public static void main(String[] args) {
        SpringApplication.run(Admin.class, args);
    }

    @GetMapping("/choose/{service}")
    String choose(@PathVariable String service) {
        return balancer.choose(service).getUri().toString();
    }
}
