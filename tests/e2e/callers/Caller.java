// For each line "METHOD URL" on stdin, makes one call with the Java client named in the argument.
// Prints the status, Shunt-Reason and Retry-After, or else the exception's name.
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Objects;
import java.util.Scanner;
import java.util.function.UnaryOperator;

class Caller {
    static final HttpClient CLIENT = HttpClient.newHttpClient();

    static String describe(int status, UnaryOperator<String> header) {
        return (status + " " + Objects.toString(header.apply("Shunt-Reason"), "") + " "
                + Objects.toString(header.apply("Retry-After"), "")).strip();
    }

    static String byHttpClient(String method, URI uri, byte[] body) throws Exception {
        var request = HttpRequest.newBuilder(uri).method(method, HttpRequest.BodyPublishers.ofByteArray(body));
        var answer = CLIENT.send(request.build(), HttpResponse.BodyHandlers.discarding());
        return describe(answer.statusCode(), name -> answer.headers().firstValue(name).orElse(null));
    }

    static String byUrlConnection(URI uri, byte[] body) throws IOException {
        var connection = (HttpURLConnection) uri.toURL().openConnection();
        if (body.length > 0) {
            connection.setDoOutput(true);
            connection.getOutputStream().write(body);
        }
        if (connection.getResponseCode() == 200)
            connection.getInputStream().readAllBytes();
        return describe(connection.getResponseCode(), connection::getHeaderField);
    }

    public static void main(String[] arguments) throws Exception {
        for (var input = new Scanner(System.in); input.hasNext();) {
            var method = input.next();
            var uri = URI.create(input.next());
            var body = new byte[method.equals("POST") ? 100_000 : 0];
            try {
                System.out.println(arguments[0].equals("HttpClient") ? byHttpClient(method, uri, body)
                                                                     : byUrlConnection(uri, body));
            } catch (IOException error) {
                System.out.println(error.getClass().getSimpleName());
            }
        }
    }
}
