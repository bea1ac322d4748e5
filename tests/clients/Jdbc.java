import java.sql.*;
import java.util.*;

/** Prints what pgjdbc sees, for test_jdbc_and_node.py to check. */
public class Jdbc {
    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(arguments[0], "ann", arguments[1])) {
            DatabaseMetaData catalog = connection.getMetaData();
            show("tables", catalog.getTables(null, "public", "%", new String[] {"TABLE"}), 3);
            show("columns", catalog.getColumns(null, "public", "person", "%"), 4);
            show("references", catalog.getImportedKeys(null, "public", "person"), 3);
            System.out.println("valid " + connection.isValid(30));

            connection.setReadOnly(true);
            connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
            connection.setAutoCommit(false);
            PreparedStatement older = connection.prepareStatement(
                "SELECT district_id, count(*) FROM person WHERE age >= ? AND born > ? GROUP BY 1 ORDER BY 1");
            System.out.println("type " + older.getMetaData().getColumnTypeName(2));
            // From the sixth execution on, the driver names the statement and asks for binary results.
            for (int run = 0; run < 7; run++) {
                older.setInt(1, 20);
                older.setObject(2, java.time.LocalDate.of(1970, 1, 1));
                show("counts", older.executeQuery(), 2);
            }
            System.out.println("notice " + (older.getWarnings() != null));

            Statement statement = connection.createStatement();
            statement.setFetchSize(4000);
            ResultSet rows = statement.executeQuery("SELECT id, taken FROM reading");
            System.out.println("nullable " + rows.getMetaData().isNullable(1));
            long sum = 0;
            while (rows.next()) sum += rows.getInt(1);
            System.out.println("sum " + sum);

            for (String sql : List.of("SELECT * FROM person", "CREATE TEMP TABLE t (a int)", arguments[2])) {
                Savepoint savepoint = connection.setSavepoint();
                statement.setQueryTimeout(sql.equals(arguments[2]) ? 1 : 0);
                try {
                    statement.execute(sql);
                } catch (SQLException error) {
                    System.out.println("error " + error.getSQLState());
                    connection.rollback(savepoint);
                }
            }
            connection.commit();
        }
    }

    static void show(String label, ResultSet rows, int column) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) values.add(rows.getString(column));
        System.out.println(label + " " + values);
    }
}
