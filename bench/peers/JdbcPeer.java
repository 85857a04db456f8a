import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * pgjdbc: addBatch and executeBatch on one PreparedStatement. The arguments are the URL's options
 * and the SQL. bench/harness/peer.c describes the talk with the benchmark.
 */
public final class JdbcPeer {
    private static final String[] PAYLOADS =
        IntStream.rangeClosed('a', 'z')
            .mapToObj(letter -> Character.toString(letter).repeat(100))
            .toArray(String[]::new);

    private record Tally(long affected, long checksum) {}

    private JdbcPeer() {}

    /** A JDBC batch cannot return rows, so lookups go one at a time. */
    private static Tally read(PreparedStatement statement, long[] keys) throws SQLException {
        long affected = 0;
        long checksum = 0;
        for (long key : keys) {
            statement.setLong(1, key);
            try (ResultSet rows = statement.executeQuery()) {
                while (rows.next()) {
                    String payload = rows.getString(2);
                    int length = payload.length();
                    checksum += rows.getLong(1) + length + payload.charAt(length - 1);
                    affected++;
                }
            }
        }
        return new Tally(affected, checksum);
    }

    private static Tally write(PreparedStatement statement, long[] keys, boolean keyFirst)
        throws SQLException {
        for (long key : keys) {
            statement.setLong(keyFirst ? 1 : 2, key);
            statement.setString(keyFirst ? 2 : 1, PAYLOADS[(int) (key % PAYLOADS.length)]);
            statement.addBatch();
        }
        long affected = 0;
        // Rewritten inserts have no row counts. The benchmark checks the table afterwards.
        for (int count : statement.executeBatch()) {
            affected += count == Statement.SUCCESS_NO_INFO ? 1 : count;
        }
        return new Tally(affected, 0);
    }

    public static void main(String[] arguments) throws IOException, SQLException {
        String url = String.format("jdbc:postgresql://%s:%s/%s?user=%s&%s",
            System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGDATABASE"),
            System.getenv("PGUSER"), arguments[0]);
        String sql = arguments[1];
        boolean keyFirst = sql.indexOf("$1") < sql.indexOf("$2");
        BufferedReader orders =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

        try (Connection connection = DriverManager.getConnection(url);
             PreparedStatement statement =
                 connection.prepareStatement(sql.replaceAll("\\$\\d+", "?"))) {
            connection.setAutoCommit(false);
            for (String line = orders.readLine(); line != null; line = orders.readLine()) {
                long[] keys =
                    Arrays.stream(line.split(" ")).skip(1).mapToLong(Long::parseLong).toArray();
                long start = System.nanoTime();
                Tally seen = line.startsWith("lookup") ? read(statement, keys)
                                                       : write(statement, keys, keyFirst);
                connection.commit();
                long nanoseconds = System.nanoTime() - start;
                System.out.println(nanoseconds + " " + seen.affected() + " " + seen.checksum());
            }
        }
    }
}
