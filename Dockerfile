FROM node:24.19.0-bookworm-slim AS base
WORKDIR /app

FROM base AS dependencies
COPY package.json package-lock.json .npmrc ./
# Scripts are skipped because `prepare` needs the sources. Native code comes prebuilt, as optional dependencies.
RUN npm ci --ignore-scripts

# The sample agents and their traffic, for docker-compose.yml.
FROM dependencies AS demo
COPY examples examples
USER node
ENTRYPOINT ["node", "examples/demo.js"]

FROM dependencies AS build
COPY . .
# The A2A SDK names express as an optional peer, and only the tests use it.
RUN npm run build && npm prune --omit=dev --legacy-peer-deps --ignore-scripts

FROM base AS gateway
ENV NODE_ENV=production
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/a2a-gateway && install -d -o node -g node /data
# The embedded store is kept in the working directory.
WORKDIR /data
VOLUME /data
# The `node` user, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 8080 9464
ENV HEALTH_URL=http://127.0.0.1:9464/healthz
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
  CMD ["node", "-e", "fetch(process.env.HEALTH_URL).then((reply) => process.exit(reply.ok ? 0 : 1))"]
ENTRYPOINT ["a2a-gateway"]
CMD ["--config", "/etc/a2a-gateway/gateway.yaml"]
