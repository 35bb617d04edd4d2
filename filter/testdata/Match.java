import java.io.*;
import java.util.regex.*;

/** Reads a line of names and then a pattern a line, and prints which names each matches. */
public class Match {
    public static void main(String[] args) throws IOException {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        String[] names = in.readLine().split(" ");
        for (String line; (line = in.readLine()) != null; ) {
            StringBuilder verdicts = new StringBuilder();
            try {
                Pattern pattern = Pattern.compile(line);
                for (String name : names) verdicts.append(pattern.matcher(name).matches() ? '1' : '0');
            } catch (RuntimeException e) {
                verdicts = new StringBuilder("invalid");
            }
            System.out.println(verdicts);
        }
    }
}
