import java.io.FileInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** Streams CA URL BODY COUNT: makes so many requests at once on one connection, and counts failures. */
class Streams {
    public static void main(String[] args) throws Exception {
        var roots = KeyStore.getInstance("PKCS12");
        roots.load(null);
        var ca = CertificateFactory.getInstance("X.509").generateCertificate(new FileInputStream(args[0]));
        roots.setCertificateEntry("ca", ca);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(roots);
        var tls = SSLContext.getInstance("TLS");
        tls.init(null, trust.getTrustManagers(), null);

        var client = HttpClient.newBuilder().sslContext(tls).build();
        var request = HttpRequest.newBuilder(URI.create(args[1])).build();
        var body = Files.readAllBytes(Path.of(args[2]));
        client.send(request, HttpResponse.BodyHandlers.discarding()); // opens the connection
        var answers = Stream.generate(() -> client.sendAsync(request, HttpResponse.BodyHandlers.ofByteArray())
                .handle((response, error) -> error == null && response.statusCode() == 200
                        && response.version() == HttpClient.Version.HTTP_2
                        && Arrays.equals(response.body(), body)))
                .limit(Integer.parseInt(args[3])).toList();
        System.out.println("failed " + answers.stream().filter(answer -> !answer.join()).count());
    }
}
