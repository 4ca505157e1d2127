// express-rate-limit on its default store, 5 a minute for each address. An argument picks its `standardHeaders`.

import express from "express";
import { rateLimit } from "express-rate-limit";

const standardHeaders = /** @type {"draft-6" | "draft-7" | "draft-8" | undefined} */ (process.argv[2]);

const app = express();
app.use(rateLimit({ limit: 5, windowMs: 60_000, standardHeaders }));
app.get("/login", (_, response) => {
  response.send("welcome\n");
});
app.listen(Number(process.env.PORT), "127.0.0.1");
