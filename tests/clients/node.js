// Prints what node-postgres sees, for test_jdbc_and_node.py to check.
const { Client } = require("pg");
const Cursor = require("pg-cursor");

async function main() {
  const client = new Client({ connectionString: process.argv[2], enableChannelBinding: true });
  const seen = { notices: 0, counts: [], pages: [] };
  client.on("notice", () => seen.notices++);
  await client.connect();
  for (const feel of ["sad", "glad"]) {
    const text = "SELECT count(*)::int AS n FROM person WHERE feel = $1";
    seen.counts.push((await client.query({ name: "by feel", text, values: [feel] })).rows[0].n);
  }
  seen.error = await client.query("SELECT * FROM person").catch((error) => error.code);
  const cursor = client.query(new Cursor("SELECT * FROM reading WHERE id > $1", [0]));
  for (let rows; (rows = await cursor.read(10000)).length; ) seen.pages.push(rows.length);
  await client.end();
  console.log(JSON.stringify(seen));
}

main();
