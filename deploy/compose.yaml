# speakerd with a broker of its own. Put SPEAKERD_HTTP_ADMIN_TOKEN=... in a file .env beside this one.
services:
  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    volumes: ["./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro"]
    ports: ["127.0.0.1:1883:1883"]  # anyone who reaches it can forge a decision
  speakerd:
    build: ..
    restart: unless-stopped
    depends_on: [mosquitto]
    environment:
      SPEAKERD_BROKER: mqtt://mosquitto
      SPEAKERD_HTTP: 0.0.0.0:8470
      SPEAKERD_HTTP_ADMIN_TOKEN: ${SPEAKERD_HTTP_ADMIN_TOKEN:?set it in .env}
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["bank:/data"]
volumes:
  bank:
