package svcmirror;

import java.util.List;
import java.util.Map;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.cloud.client.loadbalancer.LoadBalancerInterceptor;
import org.springframework.http.client.HttpComponentsClientHttpRequestFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;

/** A Spring Cloud application that finds and calls services when it is told to. */
@RestController
@SpringBootApplication(proxyBeanMethods = false)
public class Client {
    record Found(String id, String uri, Map<String, String> metadata) {}

    private final DiscoveryClient discovery;
    private final RestClient balanced;

    Client(DiscoveryClient discovery, LoadBalancerInterceptor balancer) {
        this.discovery = discovery;
        // A retry would hide a failed call.
        var http = HttpClients.custom().disableAutomaticRetries().build();
        this.balanced = RestClient.builder()
                .requestFactory(new HttpComponentsClientHttpRequestFactory(http))
                .requestInterceptor(balancer)
                .build();
    }

    public static void main(String[] args) {
        SpringApplication.run(Client.class, args);
    }

    @GetMapping("/find/{service}")
    List<Found> find(@PathVariable String service) {
        return discovery.getInstances(service).stream()
                .map(it -> new Found(it.getInstanceId(), it.getUri().toString(), it.getMetadata()))
                .toList();
    }

    @GetMapping("/call/{service}")
    String call(@PathVariable String service) {
        return balanced.get().uri("http://" + service + "/").retrieve().body(String.class);
    }
}
