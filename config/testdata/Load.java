import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;

/** Reads properties files, one a line in hexadecimal, and prints each one's sorted entries. */
public class Load {
    public static void main(String[] args) throws IOException {
        HexFormat hex = HexFormat.of();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            TreeSet<String> entries = new TreeSet<>();
            try {
                Properties loaded = new Properties();
                loaded.load(new StringReader(new String(hex.parseHex(line), StandardCharsets.UTF_8)));
                loaded.forEach((key, value) -> {
                    if (!"".equals(key))
                        entries.add(hex.formatHex((key + "\0" + value).getBytes(StandardCharsets.UTF_8)));
                });
            } catch (IllegalArgumentException e) {
                entries.add("invalid");
            }
            System.out.println(String.join(" ", entries));
        }
    }
}
