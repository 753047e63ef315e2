configuration:
  speech_to_text:
    name: Speech-to-text service
    description: The host and port of the Wyoming service that speakerd stands in front of, such as Whisper.
  rooms:
    name: Rooms
    description: One for each voice satellite, each with a port of its own.
  neural_model:
    name: Neural model
    description: Downloads 28 MB once. Without it, most short commands from across a room are unknown.
  allow_enrolment:
    name: Enrol from rooms
    description: Adds a name box and an enrol button to each room. Anyone who can publish on the broker can then change who is enrolled.
  tag_speaker:
    name: Tell a language model who spoke
    description: Ends each transcript with the speaker. Local sentences then need the skip words that the manual gives.
  only_enrolled:
    name: Ignore strangers
    description: Drops requests whose voice is clearly nobody's who is enrolled, such as the television's.
  recent_audio_s:
    name: Seconds of recent speech to keep
    description: In memory only, so that the web page can add an unknown turn to a person.
