import java.time.Duration;
import java.util.*;
import org.apache.kafka.connect.mirror.RemoteClusterUtils;

/** Prints what RemoteClusterUtils makes of a target: BROKERS SOURCE GROUP. */
public class Checkpoints {
    public static void main(String[] args) throws Exception {
        Map<String, Object> client = new HashMap<>(Map.of("bootstrap.servers", args[0]));
        RemoteClusterUtils.translateOffsets(client, args[1], args[2], Duration.ofSeconds(30))
            .forEach((partition, commit) -> System.out.println(partition + "=" + commit.offset() + ";"));
        System.out.println("hops=" + RemoteClusterUtils.replicationHops(client, args[1]));
    }
}
