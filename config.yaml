# The Home Assistant add-on. It lies here because the Supervisor builds only from the add-on's own folder.
name: speakerd
version: "0.1.0"
slug: speakerd
description: Recognises who is speaking to your voice assistant
arch: [aarch64, amd64]
startup: application
services: ["mqtt:need"]
discovery: [wyoming]
ingress: true
ingress_port: 8099
ingress_stream: true
panel_icon: mdi:account-voice
backup: cold
options:
  speech_to_text: core-whisper:10300
  rooms:
    - name: living room
      port: 10301
  neural_model: false
  allow_enrolment: false
  tag_speaker: false
  only_enrolled: false
  recent_audio_s: 0
schema:
  speech_to_text: str
  rooms:
    - name: str
      port: port
  neural_model: bool
  allow_enrolment: bool
  tag_speaker: bool
  only_enrolled: bool
  recent_audio_s: int(0,3600)
