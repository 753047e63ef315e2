blueprint:
  name: speakerd, one sentence with an action for each person
  description: Answers a sentence such as "play my music" for whoever said it. Link each speaker to their person first.
  domain: automation
  input:
    sentence:
      name: The sentence
      description: Its last part lets it match when transcripts are tagged with the speaker.
      default: "play my music[ {tag}]"
      selector:
        text:
    satellite:
      name: The room's voice satellite
      description: A request from anywhere else, or one that is typed, is nobody's.
      selector:
        device:
    last_speaker:
      name: The room's Last speaker sensor
      selector:
        entity:
          filter: {domain: sensor, integration: mqtt}
    person_1:
      name: Person 1
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_1:
      name: What to do for person 1
      default: []
      selector:
        action:
    person_2:
      name: Person 2
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_2:
      name: What to do for person 2
      default: []
      selector:
        action:
    person_3:
      name: Person 3
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_3:
      name: What to do for person 3
      default: []
      selector:
        action:
    person_4:
      name: Person 4
      default: ""
      selector:
        entity:
          filter: {domain: person}
    action_4:
      name: What to do for person 4
      default: []
      selector:
        action:
    anyone_else:
      name: What to do for anyone else
      description: A guest, or speech that was too short to tell.
      default: []
      selector:
        action:
mode: parallel
triggers:
  - trigger: conversation
    command: !input sentence
variables:
  satellite: !input satellite
  last_speaker: !input last_speaker
  person_1: !input person_1
  person_2: !input person_2
  person_3: !input person_3
  person_4: !input person_4
actions:
  - condition: "{{ trigger.device_id == satellite }}"
  # The transcript and the speaker come by different ways.
  - wait_template: "{{ state_attr(last_speaker, 'decision') != 'listening' }}"
    timeout: 2
  - variables:
      person: >-
        {{ state_attr(last_speaker, 'person')
           if has_value(last_speaker) and now() - states[last_speaker].last_updated < timedelta(seconds=5) else none }}
  - choose:
      - conditions: "{{ person is not none and person == person_1 }}"
        sequence: !input action_1
      - conditions: "{{ person is not none and person == person_2 }}"
        sequence: !input action_2
      - conditions: "{{ person is not none and person == person_3 }}"
        sequence: !input action_3
      - conditions: "{{ person is not none and person == person_4 }}"
        sequence: !input action_4
    default: !input anyone_else
