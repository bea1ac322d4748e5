import java.sql.DriverManager;
import java.util.Scanner;

/** `java Prepared.java URL USER PASSWORD SQL`: for each number that it reads, prints the seconds of one run. */
public class Prepared {
    public static void main(String[] args) throws Exception {
        try (var connection = DriverManager.getConnection(args[0], args[1], args[2]);
                var statement = connection.prepareStatement(args[3])) {
            for (var numbers = new Scanner(System.in); numbers.hasNextInt(); ) {
                statement.setInt(1, numbers.nextInt());
                long start = System.nanoTime();
                try (var rows = statement.executeQuery()) {
                    rows.next();
                }
                System.out.println((System.nanoTime() - start) / 1e9);
            }
        }
    }
}
