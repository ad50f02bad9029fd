package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
)

// Eureka has no official image, so its jars are mounted on one that has Java.
const eurekaImage = "eclipse-temurin:17-jdk"

// EurekaCache is how often the server refreshes what readers see. Its default is 30 s.
const EurekaCache = time.Second

const eurekaMain = `package lastcall;

@org.springframework.boot.autoconfigure.EnableAutoConfiguration
@org.springframework.cloud.netflix.eureka.server.EnableEurekaServer
public class Eureka {
	public static void main(String[] args) { org.springframework.boot.SpringApplication.run(Eureka.class, args); }
}`

// The local image has the compiler's module, but no javac command.
const eurekaScript = `cd /tmp
tar xf /eureka.tar
echo '%s' >Eureka.java
quick='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx256m'
java $quick -m jdk.compiler/com.sun.tools.javac.Main -proc:none -cp "$(echo lib/spring-*.jar | tr ' ' :)" -d classes Eureka.java
exec java $quick -cp 'classes:lib/*' lastcall.Eureka --server.port=%s \
	--eureka.client.register-with-eureka=false --eureka.client.fetch-registry=false \
	--eureka.client.service-url.defaultZone=http://localhost:%[2]s/eureka/ --eureka.instance.hostname=localhost \
	--eureka.server.response-cache-update-interval-ms=%d`

// Eureka is one Spring Cloud Netflix Eureka server.
type Eureka struct {
	// Addr is its host and port. The REST calls are under /eureka.
	Addr string

	server *server
}

// StartEureka starts a server from the archive that `make bin/eureka.tar` fetches.
func StartEureka(ctx context.Context, archive string) (*Eureka, error) {
	archive, err := filepath.Abs(archive)
	if err == nil {
		_, err = os.Stat(archive)
	}
	if err != nil {
		return nil, fmt.Errorf("servers: run `make bin/eureka.tar` first: %w", err)
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	port := strconv.Itoa(ports[0])
	// Not through start, whose files are compressed on the way: that takes a minute under the race detector.
	ctr, err := testcontainers.Run(ctx, cmp.Or(os.Getenv("LASTCALL_TEST_IMAGE"), eurekaImage),
		testcontainers.WithEntrypoint("sh", "-ec", fmt.Sprintf(eurekaScript, eurekaMain, port, EurekaCache.Milliseconds())),
		testcontainers.WithExposedPorts(port+"/tcp"),
		testcontainers.WithHostConfigModifier(func(c *container.HostConfig) {
			c.Binds = []string{archive + ":/eureka.tar:ro,z"}
			c.PortBindings = network.PortMap{network.MustParsePort(port + "/tcp"): {{HostIP: netip.MustParseAddr(host), HostPort: port}}}
		}),
	)
	e := &Eureka{Addr: addr(ports[0])}
	e.server = &server{spec: spec{name: "Eureka", ready: e.ready}, ctr: ctr}
	if err == nil {
		err = e.server.waitReady(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("servers: start Eureka: %w", err), e.Close())
	}
	return e, nil
}

// Close kills the server.
func (e *Eureka) Close() error { return e.server.close() }

func (e *Eureka) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+e.Addr+"/eureka/apps", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
